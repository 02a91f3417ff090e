#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <bit>
#include <map>
#include <sstream>

#include "base/text.h"
#include "protocol/document_builder.h"
#include "protocol/suggestion.h"

namespace stoker::doc {
namespace {

// yaml-cpp turns the escapes \N and \_ into the bare bytes 85 and A0, which lack UTF-8's lead byte.
std::string with_whole_characters(std::string_view scalar) {
  std::string content;
  int expected = 0;  // continuation bytes
  for (const char byte : scalar) {
    const int leading_ones = std::countl_one(static_cast<unsigned char>(byte));
    if (leading_ones == 1 && expected == 0) {
      content += '\xc2';
    }
    expected = std::max((leading_ones == 1 ? expected : leading_ones) - 1, 0);
    content += byte;
  }
  return content;
}

// yaml-cpp's own tree shares what aliases name, and so has no size to limit. Its parser can be stopped only
// by an exception, which here is an Error.
class Handler : public YAML::EventHandler {
 public:
  explicit Handler(Builder& builder) : builder_(builder) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma, yaml-cpp starts empty documents for ever.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw YAML::ParserException(mark, "a comma or bracket is out of place");
    }
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, anchor, {}); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    check_tag(mark, tag);
    add(mark, anchor, {.kind = Kind::Scalar, .text = with_whole_characters(value)});
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw YAML::ParserException(mark, "an alias is inside the value that it names");
    }
    add(mark, YAML::NullAnchor, found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, Kind::List);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, tag, anchor, Kind::Mapping);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  template <typename T>
  static T must(Result<T> result) {
    if (!result) {
      throw Error(result.error());
    }
    return *result;
  }

  static void check_tag(const YAML::Mark& mark, std::string_view tag) {
    const bool is_plain = tag.empty() || tag == "?" || tag == "!";
    const auto is_core = [&](std::string_view type) {
      return tag == fmt::format("tag:yaml.org,2002:{}", type);
    };
    if (!is_plain && std::ranges::none_of(split("str int float bool seq map", ' '), is_core)) {
      throw YAML::ParserException(mark, fmt::format("the tag {} is not supported", quote(tag)));
    }
  }

  void add(const YAML::Mark& mark, YAML::anchor_t anchor, const Value& value) {
    builder_.move_to(mark.line + 1);
    remember(anchor, *must(builder_.add(value)));
  }

  void open(const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor, Kind kind) {
    check_tag(mark, tag);
    builder_.move_to(mark.line + 1);
    must(builder_.open(kind));
    open_anchors_.push_back(anchor);
  }

  void close() {
    remember(open_anchors_.back(), *must(builder_.close()));
    open_anchors_.pop_back();
  }

  void remember(YAML::anchor_t anchor, const Value& value) {
    if (anchor != YAML::NullAnchor) {
      anchors_[anchor] = value;
      anchors_[anchor].key.clear();
    }
  }

  Builder& builder_;
  int document_start_ = -1;
  std::map<YAML::anchor_t, Value> anchors_;
  std::vector<YAML::anchor_t> open_anchors_;
};

// yaml-cpp often notices a mistake a line late, so the advice comes from all the text up to there.
std::string describe(const YAML::Exception& error, std::string_view text) {
  const auto position = static_cast<std::size_t>(std::max(error.mark.pos, 0));
  const std::string seen = fmt::format("\n{}", text.substr(0, text.find('\n', position)));
  std::string_view advice =
      R"(check the indentation, and put quotes around text with symbols such as : ? @ {)";
  if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
    advice = "close the quote that was opened above";
  } else if (seen.contains("\n```")) {
    advice = "remove the ``` lines of Markdown";
  } else if (seen.contains("\u00a0")) {
    advice = "replace the no-break spaces (U+00A0) with plain ones";
  } else if (seen.contains("\n\t")) {
    advice = "indent with spaces, not tabs";
  }
  return fmt::format("not valid YAML ({}); {}", to_valid_utf8(error.msg), advice);
}

// Whether another YAML reader might take it for a number, a date, a truth value or a merge.
bool needs_quotes(std::string_view content) {
  const std::string lower = to_lower(content);
  const bool is_number = lower.find_first_not_of("0123456789+-._:e") == std::string::npos;
  return is_number || lower.starts_with("0x") || lower.starts_with("0o") ||
         std::ranges::count(split("y n yes no on off true false .inf .nan << =", ' '), lower) > 0;
}

void emit_text(YAML::Emitter& out, const std::string& content) {
  const auto is_control = [](unsigned char byte) { return byte < ' '; };
  if ((needs_quotes(content) && content != ".") || std::ranges::any_of(content, is_control)) {
    out << YAML::DoubleQuoted;
  }
  out << content;
}

void emit(YAML::Emitter& out, const Value& value) {
  if (value.kind == Kind::Null) {
    out << YAML::Null;
  } else if (value.literal) {
    out << value.text;
  } else if (value.kind == Kind::Scalar) {
    emit_text(out, value.text);
  } else {
    const bool is_mapping = value.kind == Kind::Mapping;
    out << (value.items.empty() ? YAML::Flow : YAML::Block) << (is_mapping ? YAML::BeginMap : YAML::BeginSeq);
    for (const Value& item : value.items) {
      if (is_mapping) {
        emit_text(out, item.key);
      }
      emit(out, item);
    }
    out << (is_mapping ? YAML::EndMap : YAML::EndSeq);
  }
}

}  // namespace

Result<std::vector<Value>> parse_yaml(std::string_view text, std::string_view file, int scale) {
  Builder builder(file, scale);
  TRY(builder.check_size(text));
  // yaml-cpp accepts a quote that is never closed, unless the document is ended for it.
  std::istringstream stream(fmt::format("{}{}...\n", text, text.ends_with('\n') ? "" : "\n"));
  try {
    YAML::Parser parser(stream);
    Handler handler(builder);
    while (parser.HandleNextDocument(handler)) {
    }
  } catch (const YAML::Exception& error) {
    const auto last_line = static_cast<int>(std::ranges::count(text, '\n')) + (text.ends_with('\n') ? 0 : 1);
    builder.move_to(std::clamp(error.mark.line + 1, 1, last_line));
    return builder.refuse(describe(error, text));
  } catch (const Error& error) {
    return Failure(error);
  }
  std::vector<Value> documents = builder.take_documents();
  std::erase_if(documents, [](const Value& document) { return document.kind == Kind::Null; });
  return documents;
}

std::string write_yaml(const Value& value) {
  YAML::Emitter out;
  out.SetNullFormat(YAML::LowerNull);
  emit(out, value);
  return fmt::format("{}\n", out.c_str());
}

}  // namespace stoker::doc
