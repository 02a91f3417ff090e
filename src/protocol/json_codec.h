#pragma once

// The implementation of json.h, for this folder's sources alone. A struct or enumeration takes part once it
// is described with Boost.Describe.

#include <boost/describe.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>
#include <concepts>
#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "base/id.h"
#include "base/unit_text.h"
#include "protocol/json.h"
#include "protocol/spec_json.h"

namespace stoker::codec {

using Json = boost::json::value;

std::string snake_case(std::string_view camel_case);
Result<Json> parse(std::string_view text);
Failure expected(std::string_view what);

// Each specialisation has `static Json write(const T&)` and `static Result<> read(const Json&, T&)`.
template <typename T>
struct Codec;

template <typename T>
Json write(const T& value) {
  return Codec<T>::write(value);
}

template <typename T>
Result<> read(const Json& json, T& value) {
  return Codec<T>::read(json, value);
}

#define STOKER_DECLARE_CODEC(Type)                       \
  template <>                                            \
  struct Codec<Type> {                                   \
    static Json write(const Type& value);                \
    static Result<> read(const Json& json, Type& value); \
  }

STOKER_DECLARE_CODEC(bool);
STOKER_DECLARE_CODEC(int);
STOKER_DECLARE_CODEC(std::int64_t);
STOKER_DECLARE_CODEC(double);
STOKER_DECLARE_CODEC(std::string);
STOKER_DECLARE_CODEC(Duration);
STOKER_DECLARE_CODEC(Time);
STOKER_DECLARE_CODEC(EndpointSpec);
STOKER_DECLARE_CODEC(JobSpec);

template <typename Tag>
struct Codec<Quantity<Tag>> {
  static Json write(Quantity<Tag> amount) { return amount.value; }
  static Result<> read(const Json& json, Quantity<Tag>& amount) { return codec::read(json, amount.value); }
};

template <typename Tag>
struct Codec<Id<Tag>> {
  static Json write(Id<Tag> id) { return codec::write(id.text()); }
  static Result<> read(const Json& json, Id<Tag>& id) {
    const auto parsed = json.is_string() ? Id<Tag>::parse(json.get_string()) : std::nullopt;
    if (!parsed) {
      return expected("an id");
    }
    id = *parsed;
    return {};
  }
};

template <typename T>
struct Codec<std::optional<T>> {
  static Json write(const std::optional<T>& value) { return value ? codec::write(*value) : Json(); }
  static Result<> read(const Json& json, std::optional<T>& value) {
    value.reset();
    return json.is_null() ? Result<>() : codec::read(json, value.emplace());
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static Json write(const std::vector<T>& items) {
    boost::json::array array;
    for (const T& item : items) {
      array.push_back(codec::write(item));
    }
    return array;
  }
  static Result<> read(const Json& json, std::vector<T>& items) {
    if (!json.is_array()) {
      return expected("an array");
    }
    items.clear();
    for (const Json& item : json.get_array()) {
      TRY(codec::read(item, items.emplace_back()));
    }
    return {};
  }
};

template <typename T>
struct Codec<std::map<std::string, T>> {
  static Json write(const std::map<std::string, T>& items) {
    boost::json::object object;
    for (const auto& [key, item] : items) {
      object.emplace(key, codec::write(item));
    }
    return object;
  }
  static Result<> read(const Json& json, std::map<std::string, T>& items) {
    if (!json.is_object()) {
      return expected("an object");
    }
    items.clear();
    for (const auto& member : json.get_object()) {
      TRY(codec::read(member.value(), items[member.key()]).context(member.key()));
    }
    return {};
  }
};

template <typename Enum>
  requires std::is_enum_v<Enum>
struct Codec<Enum> {
  static Json write(Enum value) { return codec::write(enum_name(value)); }
  static Result<> read(const Json& json, Enum& value) {
    std::string name;
    TRY(codec::read(json, name));
    value = TRY(enum_from_name<Enum>(name));
    return {};
  }
};

template <typename T>
  requires boost::describe::has_describe_members<T>::value
struct Codec<T> {
  using Members = boost::describe::describe_members<T, boost::describe::mod_public>;

  static Json write(const T& value) {
    boost::json::object object;
    boost::mp11::mp_for_each<Members>(
        [&](auto member) { object.emplace(member.name, codec::write(value.*member.pointer)); });
    return object;
  }
  static Result<> read(const Json& json, T& value) {
    if (!json.is_object()) {
      return expected("an object");
    }
    Result<> result;
    boost::mp11::mp_for_each<Members>([&](auto member) {
      const Json* field = json.get_object().if_contains(member.name);
      if (result && field != nullptr) {
        result = codec::read(*field, value.*member.pointer).context(member.name);
      }
    });
    return result;
  }
};

// A message is an object whose "type" is the alternative's kType. One from a newer version reads as NotFound.
template <typename... Messages>
struct Codec<std::variant<Messages...>> {
  static Json write(const std::variant<Messages...>& message) {
    return std::visit(
        []<typename Message>(const Message& alternative) {
          Json json = codec::write(alternative);
          json.get_object().emplace("type", Message::kType);
          return json;
        },
        message);
  }
  static Result<> read(const Json& json, std::variant<Messages...>& message) {
    const Json* type = json.is_object() ? json.get_object().if_contains("type") : nullptr;
    if (type == nullptr || !type->is_string()) {
      return expected("an object with a type");
    }
    Result<> result;
    const bool known = ((type->get_string() == Messages::kType &&
                         (result = codec::read(json, message.template emplace<Messages>()), true)) ||
                        ...);
    return known ? result : fail(ErrorCode::NotFound, "unknown type of message");
  }
};

}  // namespace stoker::codec

namespace stoker {

template <typename T>
std::string to_json(const T& value) {
  return boost::json::serialize(codec::write(value));
}

template <typename T>
Result<T> from_json(std::string_view text) {
  T value{};
  TRY(codec::read(TRY(codec::parse(text)), value));
  return value;
}

template <typename Enum>
std::string enum_name(Enum value) {
  return codec::snake_case(boost::describe::enum_to_string(value, "Unknown"));
}

template <typename Enum>
Result<Enum> enum_from_name(std::string_view name) {
  std::optional<Enum> found;
  std::vector<std::string> names;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto enumerator) {
    if (names.emplace_back(codec::snake_case(enumerator.name)) == name) {
      found = enumerator.value;
    }
  });
  if (!found) {
    return codec::expected(fmt::format("one of {}", fmt::join(names, ", ")));
  }
  return *found;
}

}  // namespace stoker

#define STOKER_JSON(...)                            \
  template std::string to_json(const __VA_ARGS__&); \
  template Result<__VA_ARGS__> from_json<__VA_ARGS__>(std::string_view)

#define STOKER_ENUM_NAMES(Enum)         \
  template std::string enum_name(Enum); \
  template Result<Enum> enum_from_name<Enum>(std::string_view)
