#include "text/grammar/key_classes.h"

#include <utility>

namespace halfbyte::grammar {

std::optional<std::vector<KeyClass>> undeclared_keys(const Shape& shape, CompileMeter& meter,
                                                     Held& held) {
    std::vector<KeyClass> classes = {
        {Language::one_of(shape.property_names(meter), meter).complement(meter)}};
    for (const Schema* part : shape.parts) {
        for (const auto& [pattern, schema] : part->pattern_properties) {
            const Language others = pattern->complement(meter);
            std::size_t bytes = others.bytes();
            for (const KeyClass& keys : classes) {
                bytes += keys.bytes();
            }
            for (KeyClass& keys : std::exchange(classes, {})) {
                for (const Language* half : {&others, pattern}) {
                    classes.push_back({keys.names.intersect(*half, meter), keys.matched});
                    bytes += classes.back().bytes();
                    held.raise_to(bytes);
                    keys.matched.insert(pattern);
                }
            }
            std::erase_if(classes, [](const KeyClass& keys) { return keys.names.is_empty(); });
            if (classes.size() > kMostKeyClasses) {
                return std::nullopt;
            }
        }
    }
    return classes;
}

}  // namespace halfbyte::grammar
