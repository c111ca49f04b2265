#pragma once

// What a template can name. Each table has a source file of its own.

#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/call.h"

namespace halfbyte::jinja {

// These give null for a name that Jinja does not know.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_global(std::string_view name);

// These throw instead.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

/// A method bound to `self`. One that would change `self` is undefined, as in Jinja's sandbox.
std::optional<Value> find_method(const Value& self, std::string_view name);

Value call_string_method(std::string_view name, const Value& self, Arguments arguments,
                         Runtime& runtime);

std::span<const Builtin> string_methods();
std::span<const Builtin> number_filters();
std::span<const Builtin> sequence_filters();

}  // namespace halfbyte::jinja
