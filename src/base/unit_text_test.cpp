#include "base/unit_text.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

namespace stoker {
namespace {

using testing::HasSubstr;

template <typename T>
std::string refusal(const Result<T>& result) {
  return result || result.error().code != ErrorCode::InvalidInput ? "not refused" : result.error().message;
}

TEST(UnitText, SizesAreDecimalOrBinaryAsWritten) {
  for (const char* text : {"16GB", "16G", "16 gb", "16g", "16000MB", "16000000000", "1.6e10", " 0.016 TB "}) {
    EXPECT_EQ(parse_bytes(text), Bytes{16'000'000'000}) << text;
  }
  for (const char* text : {"16Gi", "16 GiB", "16gi", "16384Mi", "16.0Gi", "+16Gi", "0.015625Ti"}) {
    EXPECT_EQ(parse_bytes(text), gibibytes(16)) << text;
  }
  EXPECT_EQ(parse_bytes("500M"), Bytes{500'000'000});
  EXPECT_EQ(parse_bytes("1.1Gi"), Bytes{1'181'116'006});
  EXPECT_EQ(parse_bytes("9223372036854775807"), Bytes{INT64_MAX});
}

TEST(UnitText, AnAmbiguousOrImpossibleSizeIsRefusedWithItsCause) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"16", "a unit is missing"},
           {"16384", "a unit is missing"},
           {"500m", "thousandths"},
           {"1,5Gi", "comma"},
           {"-1Gi", "negative"},
           {"8192Pi", "too large"},
           {"9223372036854775808", "too large"},
           {"1e999Gi", "too large"},
           {"0.1B", "too small"},
           {"4 gigs", "not a known unit"},
           {"1.2.3Gi", "more than one number"},
           {"1 024Mi", "more than one number"},
           {"Gi", "a number is missing"},
           {"", "a number is missing"},
       }) {
    EXPECT_THAT(refusal(parse_bytes(text)), testing::AllOf(HasSubstr(cause), HasSubstr("16Gi"))) << text;
  }
}

TEST(UnitText, CpusAndGpusAreRoundedToThousandths) {
  for (const char* text :
       {"0.3", ".3", "300m", "3E-1", "0.30000000000000004", "0.29999999999999999999999999"}) {
    EXPECT_EQ(parse_cpu(text), MilliCpu{300}) << text;
  }
  EXPECT_EQ(parse_gpus("12.5%"), MilliGpu{125});
  EXPECT_EQ(parse_gpus("2"), kWholeGpu * 2);
  for (const char* text : {"500M", "0.0001", "0,5", "nan", "0x10", "1/2"}) {
    EXPECT_THAT(refusal(parse_cpu(text)), HasSubstr("write it like 2, 0.5 or 500m")) << text;
  }
}

TEST(UnitText, DurationsHaveManySpellings) {
  for (const char* text : {"1h30m", "1h 30min", "90m", "1.5h", "5400", "5400.0", "90 minutes", "1H30M"}) {
    EXPECT_EQ(parse_duration(text), 90min) << text;
  }
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("0"), 0s);
  for (const char* text : {"1h30", "1:30", "-5s", "1,5s", "1 month", "99999999d", "1e30", "soon", ""}) {
    EXPECT_THAT(refusal(parse_duration(text)), HasSubstr("write it like 90s")) << text;
  }
}

TEST(UnitText, ExactTextIsShort) {
  EXPECT_EQ(to_text(mebibytes(256)), "256Mi");
  EXPECT_EQ(to_text(Bytes{16'000'000'000}), "16GB");
  EXPECT_EQ(to_text(Bytes{7}), "7B");
  EXPECT_EQ(to_text(MilliCpu{125}), "0.125");
  EXPECT_EQ(to_text(kOneCpu * 10), "10");
  EXPECT_EQ(to_text(MilliGpu{}), "0");
  EXPECT_EQ(to_text(Duration(90min)), "1h30m");
}

TEST(UnitText, ExactTextReadsBack) {
  EXPECT_TRUE(rc::check([](std::uint64_t bits) {
    const auto value = static_cast<std::int64_t>(bits >> 1);
    const Duration duration(value % 3'000'000'000'000'000);
    RC_ASSERT(parse_bytes(to_text(Bytes{value})).value().value == value);
    RC_ASSERT(parse_cpu(to_text(MilliCpu{value})).value().value == value);
    RC_ASSERT(parse_duration(to_text(duration)).value().count() == duration.count());
    RC_ASSERT(parse_time(to_text(Time(duration))).value().time_since_epoch().count() == duration.count());
  }));
}

TEST(UnitText, RoughTextMovesToTheNextUnitWhereItWouldRoundUpToIt) {
  EXPECT_EQ(to_rough_text(Bytes{1023}), "1023 B");
  EXPECT_EQ(to_rough_text(mebibytes(1) - Bytes{1}), "1.0 MiB");
  EXPECT_EQ(to_rough_text(mebibytes(1434)), "1.4 GiB");
  EXPECT_EQ(to_rough_text(3210us), "3.2 ms");
  EXPECT_EQ(to_rough_text(999'900us), "1.0 s");
  EXPECT_EQ(to_rough_text(12min), "12 min");
}

TEST(UnitText, TimesAreRfc3339) {
  const Time time(1'709'210'096s + 500ms);
  EXPECT_EQ(to_text(time), "2024-02-29T12:34:56.500000Z");
  EXPECT_EQ(parse_time("2024-02-29T14:04:56.5+01:30"), time);
  EXPECT_EQ(parse_time("2024-02-29 07:34:56.500000999-05:00"), time);
  for (const char* text : {"2023-02-29T00:00:00Z", "2024-01-01T24:00:00Z", "2024-01-01T00:00:00",
                           "2024-01-01", "2024-01-01T00:00:00.Z", "2024-01-01T00:00:00Zx", ""}) {
    EXPECT_THAT(refusal(parse_time(text)), HasSubstr("is not a time")) << text;
  }
}

}  // namespace
}  // namespace stoker
