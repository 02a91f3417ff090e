#include "platform/image/host_certificates.h"

#include <set>

#include "base/text.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

class Bundle {
 public:
  void add(std::string_view pem) {
    std::string block;
    for (const std::string_view whole_line : split(pem, '\n')) {
      const std::string_view line = trim(whole_line);
      if (line == "-----BEGIN CERTIFICATE-----") {
        block = fmt::format("{}\n", line);
      } else if (!block.empty() && line == "-----END CERTIFICATE-----") {
        block.append(line).push_back('\n');
        if (seen_.insert(block).second) {
          text_ += block;
        }
        block.clear();
      } else if (line.contains("-----")) {
        block.clear();  // a certificate that was cut short must not take in the key that follows it
      } else if (!block.empty()) {
        block.append(line).push_back('\n');
      }
    }
  }

  const std::string& text() const { return text_; }

 private:
  std::set<std::string> seen_;
  std::string text_;
};

// Each of these settings may name a file or a folder of them.
void add_configured(const HostView& host, const Path& path, Bundle& bundle) {
  if (const Result<std::vector<std::string>> names = list_folder(host.locate(path))) {
    for (const std::string& name : *names) {
      std::error_code ignored;
      if (std::filesystem::is_regular_file(host.locate(path / name), ignored)) {
        bundle.add(host.read(path / name).value_or(""));
      }
    }
    return;
  }
  const std::string pem = host.read(path).value_or("");
  if (pem.empty()) {
    log::warning("{} is configured as a CA bundle, but is missing, empty or unreadable", path);
  }
  bundle.add(pem);
}

}  // namespace

std::string read_host_certificates(const HostView& host, const std::string& pip_file) {
  Bundle bundle;
  for (const char* system_bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    bundle.add(host.read(system_bundle).value_or(""));
  }
  std::set<std::string> configured{pip_file, host.variable("SSL_CERT_FILE"),
                                   host.variable("REQUESTS_CA_BUNDLE"), host.variable("CURL_CA_BUNDLE")};
  const std::string folders = host.variable("SSL_CERT_DIR");
  for (const std::string_view folder : split(folders, ':')) {
    configured.emplace(folder);
  }
  configured.erase("");
  for (const std::string& path : configured) {
    add_configured(host, host.expand_home(path), bundle);
  }
  return bundle.text();
}

}  // namespace stoker
