#include "cli/console.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "platform/os/file.h"

namespace stoker::cli {
namespace {

TEST(Console, NoEscapeOrControlIsPrintable) {
  EXPECT_EQ(printable("é🔥\ta\n"), "é🔥\ta\n");
  EXPECT_EQ(printable("\x1b[1;31mred\x1b[0m\x1b[?25l"), "red");
  EXPECT_EQ(printable("\x1b]0;title\a\b\x7f\u009b\x1b["), "]0;title[");
  EXPECT_EQ(printable("10%\r20%\r\n"), "10% 20%\n");
  EXPECT_EQ(printable("\x9b\xc2"), "\uFFFD\uFFFD");
}

TEST(Console, ABodyReachesAPipeUnchanged) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  BodyPrinter printer(writer.get());

  ASSERT_TRUE(printer.write("\x1b[0m\xff"));
  ASSERT_TRUE(printer.finish(/*is_text=*/false));

  writer.reset();
  EXPECT_EQ(read_all(reader.get(), kibibytes(1)), "\x1b[0m\xff");
}

TEST(Console, ABodyReachesATerminalAsWholePrintableCharacters) {
  const Fd screen(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(screen.get()), 0);
  const Fd terminal = open_file(ptsname(screen.get()), O_RDWR | O_NOCTTY).value();
  BodyPrinter printer(terminal.get());

  for (const char* part : {"\xf0\x9f", "\x94", "\xa5\x1b", "c\xc2", "\x9b"}) {
    ASSERT_TRUE(printer.write(part));
  }
  ASSERT_TRUE(printer.finish(/*is_text=*/false));

  std::string shown;
  for (char byte = 0; byte != '\n' && read(screen.get(), &byte, 1) == 1;) {
    shown += byte;
  }
  EXPECT_EQ(shown, "🔥c\r\n");
}

TEST(Console, ATableAlignsWhatIsShown) {
  EXPECT_EQ(table({{"NAME", "STATE"}, {"é\x1b[0m", "a\nb"}, {"longer", ""}}),
            "NAME    STATE\né       a\nlonger\n");
}

TEST(Console, OnlyBadInputExitsWithTwo) {
  EXPECT_EQ(report({ErrorCode::InvalidInput}), 2);
  EXPECT_EQ(report({ErrorCode::TooLarge}), 2);
  EXPECT_EQ(report({ErrorCode::NotFound}), 1);
}

}  // namespace
}  // namespace stoker::cli
