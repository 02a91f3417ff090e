#pragma once

#include <cstddef>
#include <type_traits>

// What harness/nvidia_headers.py asks the compiler about two declarations of one thing.

template <typename Ours, typename Theirs>
consteval bool same_abi();

template <typename Type>
concept Sized = requires { sizeof(Type); };

template <typename Ours, typename Theirs>
struct SameSignature : std::false_type {};

template <typename OurResult, typename... Ours, bool OursNoexcept, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
struct SameSignature<OurResult(Ours...) noexcept(OursNoexcept), TheirResult(Theirs...)>
    : std::bool_constant<same_abi<OurResult, TheirResult>() && (same_abi<Ours, Theirs>() && ...)> {};

template <typename Ours, typename Theirs>
consteval bool same_abi() {
  if constexpr (std::is_function_v<Ours> || std::is_function_v<Theirs>) {
    return SameSignature<Ours, Theirs>::value;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    using OurTarget = std::remove_pointer_t<Ours>;
    using TheirTarget = std::remove_pointer_t<Theirs>;
    // Nothing is read through a pointer that we keep opaque.
    if constexpr (Sized<OurTarget> || std::is_function_v<OurTarget>) {
      return std::is_void_v<TheirTarget> || same_abi<OurTarget, TheirTarget>();
    }
    return true;
  } else if constexpr (Sized<Ours> && Sized<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs) &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
  }
  return std::is_void_v<Ours> && std::is_void_v<Theirs>;
}

// The builtin lets a constant expression hold a cast from a pointer, as CU_STREAM_LEGACY needs.
#define AS_NUMBER(...)                                                                         \
  (__builtin_constant_p((unsigned long long)(__VA_ARGS__)) ? (unsigned long long)(__VA_ARGS__) \
                                                           : (unsigned long long)(__VA_ARGS__))

#define SAME_FIELD(ours, our_field, theirs, their_field)         \
  (offsetof(ours, our_field) == offsetof(theirs, their_field) && \
   same_abi<decltype(ours::our_field), decltype(theirs::their_field)>())
