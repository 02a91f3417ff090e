#include "cli/command_line.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "base/text.h"
#include "cli/console.h"
#include "platform/http/listener.h"
#include "platform/http/server.h"
#include "platform/os/clock.h"
#include "platform/os/crypto.h"
#include "platform/os/file.h"
#include "protocol/api.h"
#include "protocol/job_api.h"
#include "protocol/spec_json.h"

namespace stoker::cli {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Stands in for the API and the gateway, to give answers that a real server gives only by chance. The
// end-to-end tests run the same commands against the real one.
class ScriptedServer {
 public:
  using Script = std::function<http::Response(const http::Request&)>;

  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer() = default;
  ~ScriptedServer() {
    loop_.stop();
    thread_.join();
  }

  const std::string& url() const { return listener_.url; }

  void on(const std::string& route, Script script) {
    const std::scoped_lock lock(mutex_);
    scripts_[route] = std::move(script);
  }
  void on(const std::string& route, const http::Response& response) {
    on(route, [response](const http::Request&) { return response; });
  }

  std::vector<std::string> bodies(const std::string& route) {
    const std::scoped_lock lock(mutex_);
    return bodies_[route];
  }

 private:
  void answer(const http::Request& request, const http::Responder& responder) {
    const std::scoped_lock lock(mutex_);
    const std::string route = fmt::format("{} /{}", request.method, fmt::join(request.path, "/"));
    bodies_[route].push_back(request.body);
    if (request.header("Authorization") != "Bearer right") {
      responder.send(http::error_response({ErrorCode::Unauthenticated, "bad token"}));
    } else if (scripts_.contains(route)) {
      responder.send(scripts_[route](request));
    } else {
      responder.send(request.method == "PUT" ? http::Response{204}
                                             : http::error_response({ErrorCode::NotFound, route}));
    }
  }

  std::recursive_mutex mutex_;  // a script may add another
  std::map<std::string, Script> scripts_;
  std::map<std::string, std::vector<std::string>> bodies_;
  EventLoop loop_;
  http::Listener listener_ = http::listen_on("127.0.0.1:0").value();
  http::Server server_{
      loop_,
      std::move(listener_.socket),
      mebibytes(1),
      {[](const http::Request&) { return Result<>(); }, std::bind_front(&ScriptedServer::answer, this)}};
  std::thread thread_{[this] { loop_.run(); }};
};

struct Outcome {
  int code = 0;
  std::string out;
  std::string err;
};

class CommandLineTest : public testing::Test {
 protected:
  void SetUp() override {
    setenv("STOKER_URL", server.url().c_str(), 1);
    setenv("STOKER_TOKEN", "right", 1);
    setenv("XDG_CONFIG_HOME", scratch.path().c_str(), 1);
  }

  static Outcome run(const std::vector<std::string>& arguments) {
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const Result<> result = run_command_line(arguments);
    const int code = result ? 0 : report(result.error());
    return {code, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
  }

  std::string write(const Path& name, std::string_view contents) {
    EXPECT_TRUE(make_folder((scratch.path() / name).parent_path()));
    EXPECT_TRUE(replace_file(scratch.path() / name, contents));
    return scratch.path() / name;
  }

  void serve_endpoint(const Workload& workload) {
    const api::EndpointView view{
        .name = "web", .url = server.url() + "/default/web", .spec = {"web", workload}};
    server.on("GET /v1/endpoints/web", {.body = to_json(view)});
  }

  // A line at a time, so that every reader must turn pages.
  void serve_log(const std::vector<LogLine>& lines) {
    server.on("GET /v1/endpoints/web/logs", [=](const http::Request& request) {
      const std::int64_t tail = *parse_integer(request.parameter("tail").value_or("0"));
      const std::int64_t after =
          parse_integer(request.parameter("after").value_or("")).value_or(std::ssize(lines) - tail);
      api::LogPage page{.next = after};
      if (after < std::ssize(lines)) {
        page = {{lines[after]}, after + 1};
      }
      return http::Response{.body = to_json(page)};
    });
  }

  ScriptedServer server;
  TempFolder scratch = TempFolder::make().value();
};

TEST_F(CommandLineTest, EveryHelpHasAnExampleOfItsCommand) {
  for (const std::string command : {"up",           "doctor",        "login",           "deploy",
                                    "invoke",       "logs",          "endpoint",        "endpoint list",
                                    "endpoint get", "endpoint cool", "endpoint delete", "submit",
                                    "run",          "job",           "job list",        "job get",
                                    "job cancel",   "job suspend",   "job resume",      "why"}) {
    const std::vector<std::string_view> words = split(command, ' ');
    std::vector<std::string> arguments(words.begin(), words.end());
    arguments.emplace_back("--help");
    const Outcome help = run(arguments);
    EXPECT_EQ(help.code, 0);
    EXPECT_THAT(help.out, AllOf(HasSubstr("Usage: stoker " + command),
                                testing::ContainsRegex("Examples:.*stoker " + command)));
  }
  EXPECT_EQ(run({"--version"}).out, "stoker " STOKER_VERSION "\n");
}

TEST_F(CommandLineTest, BadUsageExitsWithTwoAndSuggests) {
  for (const auto& [arguments, message] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{}, "Usage: stoker"},
           {{"endpoint"}, "Usage: stoker endpoint"},
           {{"depoly", "app.py"}, "did you mean deploy?"},
           {{"suspend"}, "did you mean job suspend?"},
           {{"endpoint", "lsit"}, "did you mean list?"},
           {{"deploy", "app.py", "--dryrun"}, "did you mean --dry-run?"},
           {{"deploy"}, "FILE is required"},
           {{"deploy", scratch.path() / "none.yaml"}, "does not exist"},
           {{"submit", "app.py"}, "stoker run --source . -- python3 app.py"},
           {{"run"}, "CMD is required"},
           {{"run", "--"}, "CMD is required"},
           {{"run", "python3", "a.py"}, "put -- before the command"},
           {{"run", "app.py::main"}, "FILE.py::FUNCTION is not supported by this version"},
           {{"run", "--workers", "0", "--", "true"}, "--workers: workers: expected a whole number from 1"},
           {{"run", "--gpu", "-1", "--", "true"}, "--gpu: gpu:"},
           {{"run", "--volume", "/here:/there", "--", "true"}, "write it like models:/models"},
           {{"run", "--env", "NOT_SET_HERE", "--", "true"}, "is not set here"},
           {{"run", "--set", "array=2", "--", "true"}, "use: stoker submit"},
           {{"job", "get", "sweep.x"}, "NAME.INDEX"},
           {{"job", "list", "--state", "done"}, "--state: expected one of waiting"},
           {{"why", "../nodes"}, "not a valid name"},
           {{"logs", "a", "b"}, R"(unexpected argument "b")"},
           {{"logs", "web", "--tail", "x"}, "not a number of lines"},
           {{"endpoint", "get", "../nodes"}, "not a valid name"},
           {{"endpoint", "cool", "web", "--to", "warm"}, "use parked, fork or fresh"},
           {{"gpu", "get", "../nodes"}, "does not name a GPU"},
           {{"gpu", "inject", "n1:0"}, "either --xid or --fault"},
       }) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.code, 2) << message;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(CommandLineTest, ALoginIsSavedPrivatelyOnceItIsAccepted) {
  const Path file = scratch.path() / "stoker/login.json";
  server.on("GET /v1/info", {.body = to_json(api::Info{.tenant = "default"})});

  EXPECT_THAT(run({"login", server.url(), "--token", "wrong"}).err, HasSubstr("refused the token"));
  EXPECT_FALSE(path_exists(file));

  EXPECT_EQ(run({"login", server.url() + "/", "--token", "right"}).code, 0);
  EXPECT_EQ(read_file(file).value(), to_json(api::Login{server.url(), "right"}));
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms{0600});
}

TEST_F(CommandLineTest, APythonFileGivesItsSpecsAndKeepsItsPrintsApart) {
  const std::string app = "import stoker\nprint('noise')\n@stoker.function(cpu=0.5)\ndef word_count(): ...\n";
  const Outcome dry = run({"deploy", "--set", "env.A=🔥", write("app/app.py", app), "--dry-run", "--json"});

  ASSERT_EQ(dry.code, 0) << dry.err;
  const EndpointSpec spec = spec_from_json(dry.out.substr(1, dry.out.rfind(']') - 1)).value();
  EXPECT_EQ(spec.name, "word-count");
  EXPECT_EQ(spec.workload.source, std::filesystem::canonical(scratch.path() / "app").native());
  EXPECT_EQ(spec.workload.env.at("A"), "🔥");
  EXPECT_THAT(dry.err, HasSubstr("noise"));

  EXPECT_EQ(run({"deploy", write("app/raises.py", "1 / 0")}).code, 1);
  EXPECT_EQ(run({"deploy", write("app/empty.py", "")}).code, 2);
  write("app/.gitignore", "app.py");
  EXPECT_THAT(run({"deploy", scratch.path() / "app/app.py"}).err, HasSubstr("would not be uploaded"));
}

TEST_F(CommandLineTest, ADecoratorSaysWhereAnEndpointRuns) {
  const std::string app =
      write("app/app.py",
            "import stoker\n"
            "@stoker.function(gpu=stoker.GPU(memory='10Gi', mig='auto'), pool='p', near='db',\n"
            "    node_labels={'region': 'eu'}, priority=7, preemptible=False)\n"
            "def f(): ...\n");
  const Outcome dry = run({"deploy", app, "--dry-run", "--json"});

  ASSERT_EQ(dry.code, 0) << dry.err;
  const EndpointSpec spec = spec_from_json(dry.out.substr(1, dry.out.rfind(']') - 1)).value();
  const SchedulingPolicy expected{7, false, {"p", {{"region", "eu"}}, {"db"}}};
  EXPECT_TRUE(spec.scheduling == expected) << dry.out;
  EXPECT_EQ(spec.workload.resources.gpu.mig, "auto");
}

TEST_F(CommandLineTest, OfTheHomeFolderOnlyPythonFilesAreUploaded) {
  setenv("HOME", scratch.path().c_str(), 1);
  write(".ssh/key", "private");
  write("notes.txt", "private");
  const std::string app = write("app.py", "import stoker\n@stoker.function()\ndef f(): ...\n");

  EXPECT_THAT(run({"deploy", app, "--dry-run"}).err,
              AllOf(HasSubstr("Only the *.py files"), HasSubstr("(1 file,")));
}

TEST_F(CommandLineTest, ADeploySendsOnlyMissingChunksAndShowsAFailureOnce) {
  write("app/old", "old");
  write("app/new", "new");
  write("app/same", "new");
  server.on("POST /v1/blobs/missing", [](const http::Request& request) {
    auto missing = from_json<api::Digests>(request.body).value();
    std::erase(missing.digests, digest_of("old"));
    return http::Response{.body = to_json(missing)};
  });
  server.on("PUT /v1/endpoints/web", [this](const http::Request&) {
    serve_log({{.origin = "build", .text = "Installed"},
               {.origin = "template", .text = "chatter"},
               {.origin = "build", .text = "second step"},
               {.stream = LogStream::Stoker, .text = "Boom"}});
    return http::Response{.body = to_json(api::Deployment{"web", 1, true})};
  });
  server.on("GET /v1/endpoints/web/revisions/1",
            {.body = to_json(api::RevisionView{1, RevisionState::Failed, "it exited:\nBoom"})});

  const Outcome deployed =
      run({"deploy", write("web.yaml", "{kind: Endpoint, name: web, command: x, source: app}")});

  EXPECT_EQ(deployed.code, 1);
  EXPECT_THAT(
      deployed.err,
      testing::EndsWith("  Installed\n  second step\nstoker: revision 1 of web failed: it exited:\nBoom\n"));
  EXPECT_EQ(server.bodies("PUT /v1/blobs/" + digest_of("old")).size(), 0);
  EXPECT_EQ(server.bodies("PUT /v1/blobs/" + digest_of("new")).size(), 1);
  const std::string manifest =
      spec_from_json(server.bodies("PUT /v1/endpoints/web").at(0))->workload.source.value();
  EXPECT_THAT(server.bodies("PUT /v1/blobs/" + manifest).at(0), HasSubstr(R"("path":"same")"));
}

TEST_F(CommandLineTest, InvokeCallsAMethodAndPrintsItsTimingApart) {
  serve_endpoint({.python = PythonEntry{"app:Web"}});
  server.on(
      "POST /default/web/run",
      {.body = "42",
       .headers = {{"Stoker-Start", "fork"}, {"Server-Timing", "queue;dur=1.5, cache, fork;desc=x;dur=20"}}});

  const Outcome called = run({"invoke", "web.run"});

  EXPECT_EQ(called.out, "42\n");
  EXPECT_THAT(called.err, AllOf(StartsWith("Tier fork"), HasSubstr("(queue 1.5 ms, fork 20 ms)")));
  EXPECT_EQ(run({"invoke", "web/run", "--data", "@" + write("in.json", "\uFEFF{\"a\": 1}")}).code, 0);
  EXPECT_EQ(run({"invoke", "web.run", "--data", "{a: 1}"}).code, 2);
  EXPECT_THAT(server.bodies("POST /default/web/run"), testing::ElementsAre("{}", R"({"a": 1})"));
}

TEST_F(CommandLineTest, AFailedCallShowsItsTracebackWithoutEscapes) {
  serve_endpoint({.command = {"serve"}});
  const std::string error = to_json(api::ErrorBody{{"exception", "\x1b[2Jbad", "File app.py"}});
  server.on("GET /default/web", {500, error});

  const Outcome called = run({"invoke", "web"});

  EXPECT_EQ(called.code, 1);
  EXPECT_EQ(called.out, "");
  EXPECT_EQ(called.err, "stoker: the call to web failed with HTTP 500: bad\nFile app.py\n");
  EXPECT_EQ(run({"invoke", "web", "--json"}).out, error + "\n");
}

TEST_F(CommandLineTest, ASubmitThatIsRefusedHalfwaySaysWhatWasSubmitted) {
  server.on("POST /v1/jobs", [](const http::Request& request) {
    const std::string name = job_spec_from_json(request.body).value().name;
    return name == "a" ? http::Response{201, to_json(api::JobView{.id = JobId{1}, .name = name})}
                       : http::error_response({ErrorCode::Unsatisfiable, "no node has an H100"});
  });
  const std::string file = write("jobs.yaml",
                                 "[{kind: Job, name: a, command: x}, {kind: Job, name: b, command: x},"
                                 " {kind: Job, name: c, command: x}]");

  const Outcome submitted = run({"submit", file, "--json"});

  EXPECT_EQ(submitted.code, 1);
  EXPECT_EQ(from_json<std::vector<api::JobView>>(submitted.out).value().size(), 1);
  EXPECT_THAT(submitted.err, HasSubstr("H100\n1 of the file's 3 jobs were submitted; b and those after it"));
  EXPECT_EQ(server.bodies("POST /v1/jobs").size(), 2);
}

TEST_F(CommandLineTest, RunSaysWhereOutputWasDropped) {
  const api::JobView job{.id = JobId{1}, .name = "run", .state = JobState::Succeeded};
  server.on("POST /v1/jobs", {201, to_json(job)});
  server.on(fmt::format("GET /v1/jobs/{}/logs", job.id), [](const http::Request& request) {
    api::LogPage page{.next = 1000};
    if (request.parameter("after") == "0") {
      page.lines = {{.number = page.next, .origin = "worker-0", .text = "last"}};
    }
    return http::Response{.body = to_json(page)};
  });

  const Outcome ran = run({"run", "--", "yes"});

  EXPECT_EQ(ran.out, "last\n");
  EXPECT_THAT(ran.err, HasSubstr("some output is missing here"));
}

TEST_F(CommandLineTest, WhyIsPlainWordsWithoutEscapes) {
  const api::Why why{.name = "train",
                     .state = "waiting",
                     .reason = "needs 16 H100 GPUs",
                     .nodes = {"2 nodes lack \x1b[2Jthe label"},
                     .holders = {{"", "", kWholeGpu * 4, "within its quota"}},
                     .expected_start = now() + 20min + 10s};
  server.on("GET /v1/why/train", {.body = to_json(why)});

  EXPECT_THAT(
      run({"why", "train"}).out,
      testing::MatchesRegex("train waits: needs 16 H100 GPUs; expected start ..:.. \\(in 20 min\\)\n\n"
                            "Nodes\n  2 nodes lack the label\n\n"
                            "Held by\n.*\\(another\\) +- +4 +within its quota\n"));
}

TEST_F(CommandLineTest, LogsTurnEveryPage) {
  serve_log({{.text = "one"}, {.text = "\x1b[31mtwo"}, {.text = "three"}});

  EXPECT_THAT(run({"logs", "web"}).out, testing::MatchesRegex("1970.* one\n1970.* two\n1970.* three\n"));
  EXPECT_THAT(
      run({"logs", "web", "--tail", "2", "--json"}).out,
      AllOf(StartsWith("[{"), Not(HasSubstr("one")), HasSubstr("\\u001b[31mtwo"), HasSubstr("three")));
  EXPECT_EQ(run({"logs", "web", "--tail", "0"}).out, "");
}

TEST_F(CommandLineTest, GetShowsWhyATierIsUnusableAndARepeatedExitOnce) {
  const api::ReplicaView crashed{.exit = Exit{ExitKind::OutOfMemory, 137, "raise memory"}};
  const api::EndpointView view{
      .name = "web",
      .spec = {"web", {.command = {"serve"}}},
      .exits = {crashed, crashed},
      .templates = {{.node = "n1", .state = TemplateState::Unusable, .note = "it has threads"}}};
  server.on("GET /v1/endpoints/web", {.body = to_json(view)});

  const std::string shown = run({"endpoint", "get", "web"}).out;

  EXPECT_THAT(shown,
              AllOf(HasSubstr("On n1: unusable\n    it has threads"), HasSubstr("out of memory (code 137)")));
  EXPECT_EQ(shown.find("raise memory"), shown.rfind("raise memory"));
  EXPECT_EQ(run({"endpoint", "get", "web", "--json"}).out, to_json(view) + "\n");
}

}  // namespace
}  // namespace stoker::cli
