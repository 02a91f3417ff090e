#include "cli/invoke.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/unit_text.h"
#include "cli/api_client.h"
#include "cli/console.h"
#include "platform/os/clock.h"
#include "platform/os/file.h"
#include "protocol/document.h"
#include "protocol/text_file.h"

namespace stoker::cli {
namespace {

constexpr Bytes kMaxDataSize = gibibytes(1);
constexpr std::size_t kMaxErrorShown = 65'536;

// What follows the endpoint's name, as the end of a URL.
std::string url_suffix(std::string_view written) {
  std::string suffix;
  for (const char letter : written) {
    const bool is_safe = letter > ' ' && letter <= '~' && letter != '#';
    suffix += is_safe ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  if (suffix.starts_with('.')) {
    suffix.front() = '/';
  }
  return suffix;
}

Result<std::string> read_data(const std::string& data) {
  if (data == "-" || data == "@-") {
    return read_all(STDIN_FILENO, kMaxDataSize);
  }
  return data.starts_with('@') ? read_file(data.substr(1), kMaxDataSize) : data;
}

Result<std::string> keyword_arguments(const std::string& data) {
  std::string json = TRY(decode_text_file(data, "--data"));
  const Result<> valid = doc::check_json(json);
  if (!valid || !trim(json).starts_with('{')) {
    return fail(
        ErrorCode::InvalidInput,
        R"(--data is {}; Python takes its arguments as an object, as in --data '{{"text": "hello"}}')",
        valid ? "not a JSON object" : valid.error().message);
  }
  return json;
}

Failure call_failure(std::string_view name, const http::Reply& reply) {
  const Result<api::ErrorBody> body = from_json<api::ErrorBody>(reply.body);
  std::string cause(trim(std::string_view(reply.body).substr(0, kMaxErrorShown)));
  if (body && !body->error.message.empty()) {
    const std::string traceback = body->error.traceback.value_or("");
    cause = body->error.message + (traceback.empty() ? "" : "\n" + traceback);
  }
  return fail(ErrorCode::Internal, "the call to {} failed with HTTP {}{}{}", name, reply.status,
              cause.empty() ? "" : ": ", cause);
}

void print_timing(const http::Reply& reply, Duration total) {
  const std::optional<std::string_view> tier = reply.header("Stoker-Start");
  if (!tier) {
    return;
  }
  std::string header;
  for (const auto& [name, value] : reply.headers) {
    header += to_lower(name) == "server-timing" ? value + "," : "";
  }
  const std::string phases = describe_server_timing(header);
  print_progress(fmt::format("Tier {}: answered in {}{}", *tier, to_rough_text(total),
                             phases.empty() ? "" : fmt::format(" ({})", phases)));
}

}  // namespace

std::string describe_server_timing(std::string_view header) {
  std::vector<std::string> phases;
  for (const std::string_view metric : split(header, ',')) {
    const auto [name, parameters] = cut(metric, ';');
    for (const std::string_view parameter : split(parameters, ';')) {
      const auto [key, value] = cut(trim(parameter), '=');
      const Result<Duration> duration = parse_duration(fmt::format("{}ms", value));
      if (key == "dur" && duration) {
        phases.push_back(fmt::format("{} {}", trim(name), to_rough_text(*duration)));
      }
    }
  }
  return fmt::format("{}", fmt::join(phases, ", "));
}

Result<> run_invoke(const InvokeOptions& options) {
  const std::string name = options.target.substr(0, options.target.find_first_of("/.?"));
  const std::string path = TRY(endpoint_path(name));
  Result<std::string> data = options.data ? read_data(*options.data) : std::string();
  if (!data) {
    return fail(ErrorCode::InvalidInput, "--data: {}", data.error().message);
  }
  ApiClient server = TRY(ApiClient::from_settings());
  const auto endpoint = TRY(server.fetch_as<api::EndpointView>({.url = path}));
  const bool is_python = endpoint.spec.workload.python.has_value();
  const std::string body = is_python ? TRY(keyword_arguments(options.data ? *data : "{}")) : *std::move(data);

  BodyPrinter printer(STDOUT_FILENO);
  http::Call call{
      .method = is_python || options.data ? "POST" : "GET",
      .url = endpoint.url + url_suffix(options.target.substr(name.size())),
      .body = body,
      .timeout = {},  // the gateway holds the call to the endpoint's own deadlines
  };
  if (!is_python && !body.empty() && !doc::check_json(body)) {
    call.headers.emplace_back("Content-Type", "application/octet-stream");
  }
  call.on_body = [&](std::string_view part) {
    // A stream may never end, and this is the only way to hang up on it.
    if (const Result<> written = printer.write(part); !written) {
      std::_Exit(report(written.error()));
    }
  };
  const Time start = now();
  const Result<http::Reply> reply = server.http().send(call);
  const Duration total = now() - start;
  TRY(printer.finish(is_python));
  if (!reply) {
    return Failure(reply.error());
  }
  print_timing(*reply, total);
  if (reply->status / 100 == 2) {
    return {};
  }
  if (options.json) {
    TRY(print_json(reply->body));
  }
  return call_failure(name, *reply);
}

}  // namespace stoker::cli
