#include "cli/settings.h"

#include <gmock/gmock.h>

namespace stoker::cli {
namespace {

using testing::HasSubstr;

class SettingsTest : public testing::Test {
 protected:
  void save(std::string_view contents) {
    ASSERT_TRUE(make_folder(home.path() / ".config/stoker"));
    ASSERT_TRUE(replace_file(home.path() / ".config/stoker/login.json", contents));
  }

  // "URL TOKEN", or the error.
  std::string found(Environment environment = {}) {
    environment["HOME"] = home.path();
    const Result<api::Login> login = find_login(environment, local_token);
    return login ? login->url + " " + login->token : login.error().message;
  }

  TempFolder home = TempFolder::make().value();
  Path local_token = home.path() / "admin.token";
};

TEST_F(SettingsTest, VariablesWinOverTheLoginWhichWinsOverTheLocalServer) {
  EXPECT_THAT(found(), HasSubstr("admin.token | stoker login http://127.0.0.1:7700"));
  ASSERT_TRUE(replace_file(local_token, "local\n"));
  EXPECT_EQ(found(), "http://127.0.0.1:7700 local");
  save(R"({"url": "https://saved.test", "token": "saved"})");
  EXPECT_EQ(found(), "https://saved.test saved");
  EXPECT_EQ(found({{"STOKER_URL", ""}, {"STOKER_TOKEN", "given\r\n"}}), "https://saved.test given");
  EXPECT_EQ(found({{"STOKER_URL", "other.test:1/"}, {"STOKER_TOKEN", "given"}}), "http://other.test:1 given");
  EXPECT_EQ(found({{"XDG_CONFIG_HOME", home.path()}}), "http://127.0.0.1:7700 local");
}

TEST_F(SettingsTest, ATokenFromAFileGoesOnlyToItsOwnServer) {
  ASSERT_TRUE(replace_file(local_token, "local"));
  save(R"({"url": "https://saved.test", "token": "saved"})");

  EXPECT_EQ(found({{"STOKER_URL", "https://saved.test/"}}), "https://saved.test saved");
  EXPECT_EQ(found({{"STOKER_URL", "127.0.0.1:7700"}}), "http://127.0.0.1:7700 local");
  for (const char* url : {"http://saved.test", "https://other.test", "http://127.0.0.1:7702"}) {
    EXPECT_THAT(found({{"STOKER_URL", url}}), HasSubstr("there is no token for"));
  }
}

TEST_F(SettingsTest, AMalformedSettingIsNamed) {
  for (const char* url : {"ftp://a.test", "http://", "a b", "http://user@a.test", "/path"}) {
    EXPECT_THAT(found({{"STOKER_URL", url}}), testing::StartsWith("STOKER_URL: ")) << url;
  }
  EXPECT_THAT(found({{"STOKER_TOKEN", "a\nb"}}), testing::StartsWith("STOKER_TOKEN: "));
  save("{");
  EXPECT_THAT(found(), HasSubstr("login.json does not hold a url and a token"));
  EXPECT_EQ(found({{"STOKER_URL", "a.test"}, {"STOKER_TOKEN", "t"}}), "http://a.test t");
}

}  // namespace
}  // namespace stoker::cli
