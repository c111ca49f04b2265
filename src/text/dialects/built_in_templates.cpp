// DeepSeek defines the prompts of V3.2 and V4 in Python, which is never run here. These templates
// have the form of its turns and calls, and explain tools in words of our own. Each spells out
// the tags of its block, since those tell its dialect.

#include "text/dialects/built_in_templates.h"

#include <nlohmann/json.hpp>

#include "text/dialects/messages.h"

namespace halfbyte {
namespace {

// clang-format off
constexpr std::string_view kDsmlMacros = R"jinja(
{%- set thinks = thinking | default(enable_thinking | default(false)) %}
{%- set system = messages | selectattr('role', '==', 'system') | map(attribute='content') | join('\n\n') %}
{%- set last = namespace(question=-1, role='', has_results=false) %}

{%- macro write_system(block) %}
{{- system }}
{%- if tools %}
{{- '\n\n' if system -}}
## Tools

Each line below describes one tool, with a JSON schema for its parameters.

{% for tool in tools %}
{{ tool.function | tojson }}
{% endfor %}

To call tools, end any reasoning with </think>, and write one block with an invoke element for each call:

{{ block.opener }}
<｜DSML｜invoke name="TOOL">
<｜DSML｜parameter name="KEY" string="true">VALUE</｜DSML｜parameter>
</｜DSML｜invoke>
{{ block.closer }}

A text value stands unquoted, with string="true". Any other value is JSON, with string="false".
{% endif %}
{%- endmacro %}

{%- macro write_turn(message, shows_reasoning, block) %}
    {{- '<think>' ~ (message.reasoning_content or '') if shows_reasoning }}
    {{- '</think>' ~ (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '\n\n' ~ block.opener if loop.first }}
        {{- '\n<｜DSML｜invoke name="' ~ call.function.name ~ '">\n' }}
        {%- for key, value in call.function.arguments | items %}
            {{- '\n' if not loop.first }}
            {{- '<｜DSML｜parameter name="' ~ key ~ '" string="' }}
            {{- 'true">' ~ value if value is string else 'false">' ~ value | tojson }}
            {{- '</｜DSML｜parameter>' }}
        {%- endfor %}
        {{- '\n</｜DSML｜invoke>' }}
        {{- '\n' ~ block.closer if loop.last }}
    {%- endfor %}
    {{- '<｜end▁of▁sentence｜>' }}
{%- endmacro %}

{{- '<｜begin▁of▁sentence｜>' }})jinja";

constexpr std::string_view kV32Template = R"jinja(
{%- set block = {'opener': '<｜DSML｜function_calls>', 'closer': '</｜DSML｜function_calls>'} %}
{{- write_system(block) }}

{%- set chat = messages | rejectattr('role', '==', 'system') | list %}
{%- for message in chat %}
    {%- set last.question = loop.index0 if message.role == 'user' else last.question %}
{%- endfor %}

{%- for message in chat %}
    {%- if message.role == 'tool' %}
        {{- '\n\n<function_results>' if last.role != 'tool' }}
        {{- '\n<result>' ~ message.content ~ '</result>' }}
        {{- '\n</function_results>' if loop.last or loop.nextitem.role != 'tool' }}
    {%- elif message.role == 'assistant' %}
        {{- '\n\n' if last.role == 'tool' else '<｜Assistant｜>' }}
        {{- write_turn(message, thinks and loop.index0 > last.question, block) }}
    {%- else %}
        {{- '<｜User｜>' ~ message.content }}
    {%- endif %}
    {%- set last.role = message.role %}
{%- endfor %}

{%- if add_generation_prompt %}
    {{- '\n\n' if last.role == 'tool' else '<｜Assistant｜>' }}
    {{- '<think>' if thinks else '</think>' }}
{%- endif %})jinja";

constexpr std::string_view kV4Template = R"jinja(
{%- set block = {'opener': '<｜DSML｜tool_calls>', 'closer': '</｜DSML｜tool_calls>'} %}
{{- write_system(block) }}

{%- set chat = messages | rejectattr('role', '==', 'system') | list %}
{%- for message in chat %}
    {%- set last.question = loop.index0 if message.role != 'assistant' else last.question %}
    {%- set last.has_results = last.has_results or message.role == 'tool' %}
{%- endfor %}
{%- set keeps_reasoning = tools or last.has_results or not drop_thinking | default(true) %}

{%- for message in chat %}
    {%- if message.role == 'assistant' %}
        {%- set shows_reasoning = thinks and (keeps_reasoning or loop.index0 > last.question) %}
        {{- '<｜Assistant｜>' ~ write_turn(message, shows_reasoning, block) }}
    {%- else %}
        {{- '<｜User｜>' if last.role in ('', 'assistant') else '\n\n' }}
        {{- '<tool_result>' ~ message.content ~ '</tool_result>' if message.role == 'tool' else message.content }}
    {%- endif %}
    {%- set last.role = message.role %}
{%- endfor %}

{%- if add_generation_prompt %}
    {{- '<｜Assistant｜>' ~ ('<think>' if thinks else '</think>') }}
{%- endif %})jinja";
// clang-format on

}  // namespace

std::optional<std::string> built_in_template(const Json& config) {
    const std::string_view type = text_member(config, "model_type");
    if (type == "deepseek_v32") {
        return std::string(kDsmlMacros).append(kV32Template);
    }
    if (type == "deepseek_v4") {
        return std::string(kDsmlMacros).append(kV4Template);
    }
    return std::nullopt;
}

}  // namespace halfbyte
