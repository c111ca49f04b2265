#pragma once

// Looking inside values. What is absent is undefined, and looking inside that throws.

#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// `owner.name`: a method or field of the Python object first, then an entry.
Value get_attribute(const Value& owner, const Value& name, Budget& budget);

/// `owner[key]`: an item or entry first, then a method or field.
Value get_item(const Value& owner, const Value& key, Budget& budget);

/// `owner[start:stop:step]`, with None for a part left out.
Value get_slice(const Value& owner, const Value& start, const Value& stop, const Value& step,
                Budget& budget);

}  // namespace halfbyte::jinja
