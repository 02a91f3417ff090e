#include "platform/image/host_settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class HostSettingsTest : public testing::Test {
 protected:
  void SetUp() override { write("/etc/resolv.conf", "nameserver 192.0.2.53\n"); }

  void write(const Path& path, std::string_view contents) {
    const Path file = root_.path() / path.relative_path();
    ASSERT_TRUE(make_folder(file.parent_path()));
    ASSERT_TRUE(replace_file(file, contents));
  }

  HostSettings read(const Environment& environment = {}) {
    return read_host_settings(environment, root_.path()).value();
  }

  std::string index(const Environment& environment = {}) {
    return read(environment).build_environment["UV_DEFAULT_INDEX"];
  }

  std::string failure(const Environment& environment = {}) {
    const Result<HostSettings> result = read_host_settings(environment, root_.path());
    return result ? "no failure" : result.error().message;
  }

  static std::string pem(std::string_view kind, std::string_view body) {
    return fmt::format("-----BEGIN {0}-----\n{1}\n-----END {0}-----\n", kind, body);
  }

 private:
  TempFolder root_ = TempFolder::make().value();
};

TEST_F(HostSettingsTest, PassesOnDownloadSettingsButNoSecretsOrPaths) {
  const HostSettings settings = read({{"HF_ENDPOINT", "https://hub.test"},
                                      {"HF_HUB_ETAG_TIMEOUT", "30"},
                                      {"HF_TOKEN", "secret"},
                                      {"HF_HOME", "/data"},
                                      {"HF_HUB_CACHE", "/data"},
                                      {"UV_CACHE_DIR", "/data"},
                                      {"UV_PUBLISH_TOKEN", "secret"},
                                      {"AWS_SECRET_ACCESS_KEY", "secret"}});

  EXPECT_EQ(settings.environment,
            (Environment{{"HF_ENDPOINT", "https://hub.test"}, {"HF_HUB_ETAG_TIMEOUT", "30"}}));
  EXPECT_THAT(settings.build_environment, IsEmpty());
  EXPECT_THAT(settings.services, IsEmpty());
}

TEST_F(HostSettingsTest, AProxyIsSetInBothCasesAndSparesTheLoopback) {
  EXPECT_EQ(read({{"https_proxy", "http://proxy.test"}, {"NO_PROXY", ".corp, localhost"}}).environment,
            (Environment{{"HTTPS_PROXY", "http://proxy.test"},
                         {"https_proxy", "http://proxy.test"},
                         {"NO_PROXY", ".corp,localhost,127.0.0.1,::1"},
                         {"no_proxy", ".corp,localhost,127.0.0.1,::1"}}));
  EXPECT_EQ(read({{"HTTP_PROXY", "proxy.test"}, {"no_proxy", "*"}}).environment["NO_PROXY"], "*");
}

TEST_F(HostSettingsTest, LocalUrlsBecomeServicesAndIndexesOnlyForBuilds) {
  const HostSettings settings =
      read({{"HTTP_PROXY", "me:p@ss@localhost:3128"},
            {"HTTPS_PROXY", "http://127.0.0.1:3128/"},
            {"ALL_PROXY", "socks5://[::1]"},
            {"HF_ENDPOINT", "https://169.254.7.7/hub"},
            {"PIP_INDEX_URL", "http://me:secret@127.0.0.2:8080/simple"},
            {"PIP_EXTRA_INDEX_URL", "http://127.0.0.1.test/ http://localhost:99999"}});

  EXPECT_THAT(settings.services, ElementsAre(HostService{"127.0.0.1", 3128}, HostService{"::1", 1080},
                                             HostService{"169.254.7.7", 443}));
  EXPECT_THAT(settings.build_services, ElementsAre(HostService{"127.0.0.2", 8080}));
  EXPECT_FALSE(settings.environment.contains("UV_DEFAULT_INDEX"));
}

TEST_F(HostSettingsTest, HostsKeepsALoopbackNameOnlyIfAServiceHasIt) {
  write("/etc/hosts",
        "127.0.0.1 localhost\n::1 ip6-localhost\n127.0.1.1 box mirror\n192.0.2.9\tnas # files\n");

  const HostSettings settings = read({{"HF_ENDPOINT", "http://mirror:8090"}});

  EXPECT_EQ(settings.hosts, "192.0.2.9\tnas\n127.0.1.1 mirror\n");
  EXPECT_THAT(settings.services, ElementsAre(HostService{"127.0.1.1", 8090}));
}

TEST_F(HostSettingsTest, TranslatesPipsSettingsForUv) {
  write("/opt/wheels/a.whl", "");
  write("/opt/more wheels/links.html", "");
  write("/etc/pip.conf",
        "# ours\n[global]\nindex_url: https://a.test/simple\ndefault-timeout = 2.5\nproxy = localhost:3128\n"
        "extra-index-url =\n    https://b.test/?k=v\n  ; and\n    https://c.test\ntrusted-host = a.test "
        "b.test\n"
        "[install]\nfind-links = /opt/wheels/ /missing file:///opt/more%20wheels/links.html\n"
        "[download]\nretries = 9\n");

  HostSettings settings = read();

  Environment& variables = settings.build_environment;
  EXPECT_EQ(variables["UV_DEFAULT_INDEX"], "https://a.test/simple");
  EXPECT_EQ(variables["UV_INDEX"], "https://b.test/?k=v https://c.test");
  EXPECT_EQ(variables["UV_INDEX_STRATEGY"], "unsafe-best-match");
  EXPECT_EQ(variables["UV_INSECURE_HOST"], "a.test b.test");
  EXPECT_EQ(variables["UV_HTTP_TIMEOUT"], "3");
  EXPECT_EQ(variables["UV_FIND_LINKS"], "/opt/wheels/,file:///opt/more%20wheels/links.html");
  EXPECT_EQ(variables["https_proxy"], "localhost:3128");
  EXPECT_FALSE(variables.contains("UV_HTTP_RETRIES"));
  EXPECT_THAT(settings.build_folders, ElementsAre("/opt/wheels", "/opt/more wheels"));
  EXPECT_THAT(settings.build_services, ElementsAre(HostService{"127.0.0.1", 3128}));
  EXPECT_THAT(settings.environment, IsEmpty());
}

TEST_F(HostSettingsTest, PipsSourcesOverrideEachOtherInItsOrder) {
  write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/users/ada:/bin/sh\n");
  Environment environment{{"HOME", "/root"}, {"SUDO_USER", "ada"}};
  for (const char* file : {"/etc/xdg/pip/pip.conf", "/etc/pip.conf", "/root/.pip/pip.conf",
                           "/root/.config/pip/pip.conf", "/users/ada/.config/pip/pip.conf"}) {
    write(file, fmt::format("[global]\nindex-url = https://a.test{}\n", file));
    EXPECT_EQ(index(environment), fmt::format("https://a.test{}", file));
  }

  write("/chosen.conf", "[global]\n");
  EXPECT_EQ(index({{"PIP_CONFIG_FILE", "/chosen.conf"}}), "https://a.test/etc/pip.conf");
  EXPECT_EQ(index({{"PIP_CONFIG_FILE", "/dev/null"}}), "");

  write("/etc/pip.conf", "[install]\nindex-url = https://install.test\n");
  EXPECT_EQ(index(environment), "https://install.test");
  EXPECT_EQ(index({{"PIP_INDEX_URL", "https://variable.test"}}), "https://variable.test");
}

TEST_F(HostSettingsTest, NoIndexIsAnArgumentAndHidesTheIndexes) {
  const HostSettings settings = read({{"PIP_NO_INDEX", "Yes"}, {"PIP_INDEX_URL", "http://localhost:81"}});

  EXPECT_THAT(settings.build_arguments, ElementsAre("--no-index"));
  EXPECT_THAT(settings.build_services, IsEmpty());
  EXPECT_THAT(read({{"PIP_NO_INDEX", "0"}}).build_arguments, IsEmpty());
}

TEST_F(HostSettingsTest, AMissingIndexFolderDoesNotFallBackToThePublicIndex) {
  EXPECT_EQ(index({{"PIP_INDEX_URL", "file:///missing"}}), "file:///missing");
}

TEST_F(HostSettingsTest, UvsSettingsOverridePips) {
  write("/etc/uv/wheels/a.whl", "");
  write("/etc/uv/uv.toml",
        "cache-dir = '/cache'\nfind-links = ['wheels']\n[pip]\nindex-url = 'https://etc.test'");
  write("/root/.config/uv/uv.toml",
        "[[index]]\nname = 'corp'\nurl = 'http://localhost:81/simple'\n"
        "[[index]]\nurl = 'https://pinned.test'\nexplicit = true\n"
        "[[index]]\nurl = 'https://home.test'\ndefault = true\n");

  const HostSettings settings = read({{"PIP_INDEX_URL", "https://pip.test"},
                                      {"PIP_EXTRA_INDEX_URL", "https://extra.test"},
                                      {"UV_INDEX", "https://first.test"},
                                      {"UV_INDEX_CORP_PASSWORD", "secret"}});

  EXPECT_EQ(settings.build_environment,
            (Environment{{"UV_DEFAULT_INDEX", "https://home.test"},
                         {"UV_INDEX", "https://first.test corp=http://localhost:81/simple"},
                         {"UV_FIND_LINKS", "/etc/uv/wheels"},
                         {"UV_INDEX_CORP_PASSWORD", "secret"}}));
  EXPECT_THAT(settings.build_services, ElementsAre(HostService{"127.0.0.1", 81}));
  EXPECT_EQ(index({{"UV_INDEX_URL", "https://variable.test"}}), "https://variable.test");
  EXPECT_EQ(index({{"UV_CONFIG_FILE", "/etc/uv/uv.toml"}}), "https://etc.test");
  EXPECT_EQ(index({{"UV_NO_CONFIG", "1"}}), "");
}

TEST_F(HostSettingsTest, BadSettingsAreNamedWithoutQuotingTheFile) {
  EXPECT_THAT(failure({{"PIP_NO_INDEX", "perhaps"}}), HasSubstr("no-index is \"perhaps\""));
  EXPECT_THAT(failure({{"PIP_TIMEOUT", "soon"}}), HasSubstr("number of seconds"));

  write("/etc/uv/uv.toml", "\nindex-url = secret");
  EXPECT_THAT(failure(), HasSubstr("line 2 of /etc/uv/uv.toml"));

  write("/etc/pip.conf", "\n\nindex-url = https://me:secret@a.test\n");
  EXPECT_THAT(failure(), HasSubstr("line 3 of /etc/pip.conf"));
  EXPECT_THAT(failure(), Not(HasSubstr("secret")));
}

TEST_F(HostSettingsTest, GathersEachCertificateOnceAndNoKey) {
  write("/etc/ssl/certs/ca-certificates.crt", pem("CERTIFICATE", "system"));
  write("/a.pem", pem("PRIVATE KEY", "key") + pem("CERTIFICATE", "a") + pem("CERTIFICATE", "system"));
  write("/b.pem", "-----BEGIN CERTIFICATE-----\ncut\n" + pem("RSA PRIVATE KEY", "key") +
                      "-----END CERTIFICATE-----\n" + pem("CERTIFICATE", "b\r"));
  write("/folder/c.pem", pem("CERTIFICATE", "c"));

  const HostSettings settings = read({{"SSL_CERT_FILE", "/a.pem"},
                                      {"PIP_CERT", "/b.pem"},
                                      {"REQUESTS_CA_BUNDLE", "/folder"},
                                      {"CURL_CA_BUNDLE", "/missing.pem"}});

  EXPECT_EQ(settings.certificates, pem("CERTIFICATE", "system") + pem("CERTIFICATE", "a") +
                                       pem("CERTIFICATE", "b") + pem("CERTIFICATE", "c"));
}

TEST_F(HostSettingsTest, SystemdsStubGivesWayToItsUpstreamsIfTheyHaveIpv4) {
  write("/etc/resolv.conf", "nameserver 127.0.0.53\noptions edns0\n");
  write("/run/systemd/resolve/resolv.conf",
        "# made\nnameserver 2001:db8::1\nnameserver 192.0.2.1\nsearch corp\n");
  EXPECT_EQ(read().resolv_conf, "nameserver 192.0.2.1\nsearch corp\n");
  EXPECT_THAT(read().services, IsEmpty());

  write("/run/systemd/resolve/resolv.conf", "nameserver 2001:db8::1\n");
  EXPECT_EQ(read().resolv_conf, "nameserver 127.0.0.53\noptions edns0\n");
  EXPECT_THAT(read().services, ElementsAre(HostService{"127.0.0.53", 53, true}));
}

TEST_F(HostSettingsTest, LocalResolversBecomeServices) {
  write("/etc/resolv.conf", "nameserver 169.254.7.7\nnameserver ::1\nnameserver 192.0.2.1\n");
  EXPECT_THAT(read().services,
              ElementsAre(HostService{"169.254.7.7", 53, true}, HostService{"::1", 53, true}));

  write("/etc/resolv.conf", "");
  EXPECT_THAT(read().services, ElementsAre(HostService{"127.0.0.1", 53, true}));
}

}  // namespace
}  // namespace stoker
