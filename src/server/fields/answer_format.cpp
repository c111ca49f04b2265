#include "server/fields/answer_format.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/json_weight.h"

namespace halfbyte {
namespace {

void demand(const Field& field, AnswerRules demanded, AnswerRules& rules) {
    if (rules.form != AnswerRules::Form::free) {
        field.refuse("cannot be given along with another schema or regex");
    }
    rules = std::move(demanded);
}

std::string schema_text(const Field& schema) {
    schema.spend(weigh_json(schema.json()).copy_bytes());
    return schema.is_string() ? schema.string() : to_text(schema.object());
}

}  // namespace

AnswerRules read_answer_rules(const Field& body) {
    using Form = AnswerRules::Form;

    AnswerRules rules;
    const Field format = body["response_format"];
    read_answer_format(format, format["json_schema"]["schema"], rules);
    if (const Field schema = body["json_schema"]; schema && schema.json() != Json("")) {
        demand(schema, {Form::json_schema, schema_text(schema)}, rules);
    }
    if (const Field regex = body["regex"]; regex && !regex.string().empty()) {
        demand(regex, {Form::regex, schema_text(regex)}, rules);
    }
    return rules;
}

void read_answer_format(const Field& format, const Field& schema, AnswerRules& rules) {
    if (!format || format["type"].string() == "text") {
        return;
    }
    if (format["type"].string() == "json_object") {
        demand(format, {AnswerRules::Form::json_object}, rules);
    } else if (format["type"].string() == "json_schema") {
        schema.object();
        demand(format, {AnswerRules::Form::json_schema, schema_text(schema)}, rules);
    } else {
        refuse_unsupported(format["type"], R"(other than "text", "json_object" or "json_schema")");
    }
}

std::optional<OutputRules> plain_text_rules(const Field& body, const ServedModel& model) {
    AnswerRules answer = read_answer_rules(body);
    if (answer.form == AnswerRules::Form::free) {
        return std::nullopt;
    }
    return OutputRules{.answer = std::move(answer), .end_tokens = model.defaults.stop_tokens};
}

}  // namespace halfbyte
