#pragma once

#include <string_view>

// Templates for files that have none. Their fixed words are those that each model was trained on. They take what
// ChatTemplate gives: content as a string, arguments as a dictionary, and a name with each result.
namespace hearth::templates {

constexpr std::string_view kChatMl = R"(
{%- for m in messages %}{{ '<|im_start|>' ~ m.role ~ '\n' ~ m.content ~ '<|im_end|>\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %})";

constexpr std::string_view kZephyr = R"(
{%- for m in messages %}{{ '<|' ~ m.role ~ '|>\n' ~ m.content ~ eos_token ~ '\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<|assistant|>\n' }}{% endif %})";

constexpr std::string_view kLlama2 = R"(
{%- set system = messages[0].content if messages[0].role == 'system' else '' %}
{%- set preface = '<<SYS>>\n' ~ system ~ '\n<</SYS>>\n\n' %}
{%- set between = bos_token %}
<<?mistral:{%- set preface, between = system ~ '\n\n', '' %}?>>
{%- for m in messages if m.role != 'system' %}
  {%- if (m.role == 'user') != (loop.index0 is even) %}{{ raise_exception('roles must alternate') }}{% endif %}
  {%- if m.role == 'user' %}
    {{- (bos_token if loop.first else between) ~ '[INST] ' ~ (preface if system and loop.first else '') }}
    {{- m.content | trim ~ ' [/INST]' }}
  {%- else %}{{ ' ' ~ m.content | trim ~ eos_token }}{% endif %}
{%- endfor %})";

constexpr std::string_view kQwen = R"(
{%- set system = messages[0].content if messages[0].role == 'system' else none %}
{%- set turns = messages if system is none else messages[1:] %}
<<?default_system:{%- if system is none %}
  {%- set system = 'You are Qwen, created by Alibaba Cloud. You are a helpful assistant.' %}
{%- endif %}?>>
{%- if tools %}
  {{- '<|im_start|>system\n' ~ ('' if system is none else system ~ '\n\n') }}
  {{- '# Tools\n\nYou may call one or more functions to assist with the user query.\n\n' }}
  {{- 'You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n' }}
  {{- tools | map('tojson') | join('\n') }}
  {{- '\n</tools>\n\nFor each function call, return a json object with function name and arguments within ' }}
  {{- '<tool_call></tool_call> XML tags:\n<tool_call>\n' }}
  {{- '{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call><|im_end|>\n' }}
{%- elif system is not none %}{{ '<|im_start|>system\n' ~ system ~ '<|im_end|>\n' }}{% endif %}
{%- set last = namespace(question=turns | length) %}
{%- for m in turns %}{% if m.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{%- for m in turns %}
  {%- if m.role == 'tool' %}
    {{- '' if not loop.first and loop.previtem.role == 'tool' else '<|im_start|>user' }}
    {{- '\n<tool_response>\n' ~ m.content ~ '\n</tool_response>' }}
    {%- if not loop.last and loop.nextitem.role == 'tool' %}{% continue %}{% endif %}
  {%- else %}
    {{- '<|im_start|>' ~ m.role ~ '\n' }}
    <<?thinks:{%- if m.reasoning_content and (preserve_thinking or loop.index0 > last.question) %}
      {{- '<think>\n' ~ m.reasoning_content ~ '\n</think>\n\n' }}
    {%- endif %}?>>
    {{- m.content }}
    {%- for call in m.tool_calls %}
      {{- '\n' if m.content or not loop.first else '' }}
      {{- '<tool_call>\n' ~ call.function | tojson ~ '\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  <<?thinks:{{- '<think>\n\n</think>\n\n' if enable_thinking is false else '' }}?>>
{%- endif %})";

constexpr std::string_view kQwen35 = R"(
{%- set system = messages[0].content | trim if messages[0].role == 'system' else none %}
{%- set turns = messages if system is none else messages[1:] %}
{%- if tools %}
  {{- '<|im_start|>system\n# Tools\n\nYou have access to the following functions:\n\n<tools>\n' }}
  {{- tools | map('tojson') | join('\n') }}
  {{- '\n</tools>\n\nIf you choose to call a function ONLY reply in the following format with NO suffix:\n\n' }}
  {{- '<tool_call>\n<function=example_function_name>\n<parameter=example_parameter_1>\nvalue_1\n</parameter>\n' }}
  {{- '<parameter=example_parameter_2>\nThis is the value for the second parameter\nthat can span\nmultiple lines\n' }}
  {{- '</parameter>\n</function>\n</tool_call>\n\n<IMPORTANT>\nReminder:\n' }}
  {{- '- Function calls MUST follow the specified format: an inner <function=...></function> block must be nested ' }}
  {{- 'within <tool_call></tool_call> XML tags\n- Required parameters MUST be specified\n' }}
  {{- '- You may provide optional reasoning for your function call in natural language BEFORE the function call, ' }}
  {{- 'but NOT after\n- If there is no function call available, answer the question like normal with your current ' }}
  {{- 'knowledge and do not tell the user about function calls\n</IMPORTANT>' }}
  {{- ('\n\n' ~ system if system else '') ~ '<|im_end|>\n' }}
{%- elif system is not none %}{{ '<|im_start|>system\n' ~ system ~ '<|im_end|>\n' }}{% endif %}
{%- set last = namespace(question=-1) %}
{%- for m in turns %}{% if m.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{%- for m in turns if m.role != 'system' %}
  {%- set text = m.content | trim %}
  {%- if m.role == 'tool' %}
    {{- '' if not loop.first and loop.previtem.role == 'tool' else '<|im_start|>user' }}
    {{- '\n<tool_response>\n' ~ text ~ '\n</tool_response>' }}
    {%- if not loop.last and loop.nextitem.role == 'tool' %}{% continue %}{% endif %}
  {%- else %}
    {{- '<|im_start|>' ~ m.role ~ '\n' }}
    {%- if m.role == 'assistant' and (preserve_thinking or loop.index0 > last.question) %}
      {{- '<think>\n' ~ m.reasoning_content | trim ~ '\n</think>\n\n' }}
    {%- endif %}
    {{- text }}
    {%- for call in m.tool_calls %}
      {{- '\n' if not loop.first else '\n\n' if text else '' }}
      {{- '<tool_call>\n<function=' ~ call.function.name ~ '>\n' }}
      {%- for key, value in call.function.arguments | items %}
        {{- '<parameter=' ~ key ~ '>\n' ~ (value | tojson if value is iterable and value is not string else value) }}
        {{- '\n</parameter>\n' }}
      {%- endfor %}
      {{- '</function>\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n<think>\n' ~ ('\n</think>\n\n' if enable_thinking is false else '') }}
{%- endif %})";

constexpr std::string_view kGranite4 = R"(
{%- macro role(name) %}<|start_of_role|>{{ name }}<|end_of_role|>{% endmacro %}
{%- set system = messages[0].content if messages[0].role == 'system' else none %}
{%- set turns = messages if system is none else messages[1:] %}
<<?default_system:{%- if not system and not tools %}
  {%- set system = 'You are a helpful assistant. Please ensure responses are professional, accurate, and safe.' %}
{%- endif %}?>>
{%- if tools %}
  {{- role('system') ~ ('' if system is none else system ~ '\n\n') }}
  {{- 'You are a helpful assistant with access to the following tools. You may call one or more tools to assist ' }}
  {{- 'with the user query.\n\nYou are provided with function signatures within <tools></tools> XML tags:\n<tools>\n' }}
  {{- tools | map('tojson') | join('\n') }}
  {{- '\n</tools>\n\nFor each tool call, return a json object with function name and arguments within ' }}
  {{- '<tool_call></tool_call> XML tags:\n<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n' }}
  {{- '</tool_call>. If a tool does not exist in the provided list of tools, notify the user that you do not have ' }}
  {{- 'the ability to fulfill the request.<|end_of_text|>\n' }}
{%- elif system %}{{ role('system') ~ system ~ '<|end_of_text|>\n' }}{% endif %}
{%- for m in turns %}
  {%- if m.role == 'tool' %}
    {{- '' if not loop.first and loop.previtem.role == 'tool' else role('user') }}
    {{- '\n<tool_response>\n' ~ m.content ~ '\n</tool_response>' }}
    {%- if not loop.last and loop.nextitem.role == 'tool' %}{% continue %}{% endif %}
  {%- else %}
    {{- role(m.role) ~ m.content }}
    {%- for call in m.tool_calls %}
      {{- '\n' if m.content or not loop.first else '' }}
      {{- '<tool_call>\n' ~ call.function | tojson ~ '\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|end_of_text|>\n' }}
{%- endfor %}
{{- role('assistant') if add_generation_prompt else '' }})";

constexpr std::string_view kLlama = R"(
{%- macro header(role) %}{{ '<|start_header_id|>' ~ role ~ '<|end_header_id|>\n\n' }}{% endmacro %}
{%- set has_system = messages[0].role == 'system' %}
{{- bos_token ~ header('system') ~ ('Environment: ipython\n' if tools else '') }}
{{- 'Cutting Knowledge Date: December 2023\nToday Date: ' ~ (date_string or strftime_now('%d %b %Y')) ~ '\n\n' }}
{{- (messages[0].content | trim if has_system else '') ~ '<|eot_id|>' }}
{%- set turns = messages[1:] if has_system else messages %}
{%- if tools and (not turns or turns[0].role != 'user') %}{{ raise_exception('the user must begin') }}{% endif %}
{%- for m in turns %}
  {{- header('ipython' if m.role == 'tool' else m.role) }}
  {%- if tools and loop.first %}
    {{- 'Given the following functions, please respond with a JSON for a function call with its proper arguments ' }}
    {{- 'that best answers the given prompt.\n\nRespond in the format {"name": function name, "parameters": ' }}
    {{- 'dictionary of argument name and its value}.Do not use variables.\n\n' }}
    {%- for tool in tools %}{{ tool | tojson(indent=4) ~ '\n\n' }}{% endfor %}
  {%- endif %}
  {%- if m.tool_calls %}
    {%- set function = m.tool_calls[0].function %}
    {{- '{"name": "' ~ function.name ~ '", "parameters": ' ~ function.arguments | tojson ~ '}' }}
  {%- else %}{{ m.content | tojson if m.role == 'tool' else m.content | trim }}{% endif %}
  {{- '<|eot_id|>' }}
{%- endfor %}
{{- header('assistant') if add_generation_prompt else '' }})";

// Calls are written into the content for it.
constexpr std::string_view kLfm = R"(
{%- set has_system = messages[0].role == 'system' %}
{%- set system = [messages[0].content if has_system else '',
                  'List of tools: [' ~ tools | map('tojson') | join(', ') ~ ']' if tools else ''] | select | join('\n') %}
{{- bos_token ~ ('<|im_start|>system\n' ~ system ~ '<|im_end|>\n' if system else '') }}
{%- for m in (messages[1:] if has_system else messages) %}
  {%- set text = m.content.split('</think>')[-1] if m.role == 'assistant' and loop.revindex > 2 else m.content %}
  {{- '<|im_start|>' ~ m.role ~ '\n' ~ text ~ '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' }})";

constexpr std::string_view kMinistral = R"(
{%- set gap = '<<?spaced: ?>>' %}
{%- set has_system = messages[0].role == 'system' %}
{{- bos_token ~ ('[SYSTEM_PROMPT]' ~ gap ~ messages[0].content ~ '[/SYSTEM_PROMPT]' if has_system else '') }}
{{- '[AVAILABLE_TOOLS]' ~ tools | tojson ~ '[/AVAILABLE_TOOLS]' if tools else '' }}
{%- set state = namespace(asked=false, question=-1) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set state.question = loop.index0 %}{% endif %}{% endfor %}
{%- for m in messages %}
  {%- if m.role == 'user' %}
    {%- if state.asked %}{{ raise_exception('roles must alternate') }}{% endif %}
    {%- set state.asked = true %}
    {{- '[INST]' ~ gap ~ m.content ~ '[/INST]' }}
  {%- elif m.role == 'tool' %}{{ '[TOOL_RESULTS]' ~ m.content ~ '[/TOOL_RESULTS]' }}
  {%- elif m.role == 'assistant' %}
    {%- if not m.tool_calls %}{% set state.asked = false %}{% endif %}
    <<?thinks:{%- if m.reasoning_content and (preserve_thinking or loop.index0 > state.question) %}
      {{- '[THINK]' ~ m.reasoning_content ~ '[/THINK]' }}
    {%- endif %}?>>
    {{- gap ~ m.content }}
    {%- for call in m.tool_calls %}
      {{- '[TOOL_CALLS]' ~ call.function.name ~ '[ARGS]' ~ call.function.arguments | tojson }}
    {%- endfor %}
    {{- eos_token }}
  {%- endif %}
{%- endfor %})";

constexpr std::string_view kGemma = R"(
{%- macro value(v, quoted_keys=false) %}
  {%- if v is string %}<|"|>{{ v }}<|"|>
  {%- elif v is mapping %}
    {{- '{' }}
    {%- for key, element in v | dictsort %}
      {{- (value(key) if quoted_keys else key) ~ ':' ~ value(element, quoted_keys) ~ ('' if loop.last else ',') }}
    {%- endfor %}
    {{- '}' }}
  {%- elif v is iterable %}
    {{- '[' }}{% for element in v %}{{ value(element, quoted_keys) ~ ('' if loop.last else ',') }}{% endfor %}{{ ']' }}
  {%- else %}{{ v | lower if v is boolean else v }}{% endif %}
{%- endmacro %}
{%- macro type_of(schema) %}
  {{- 'type:' ~ value(schema.type | map('upper') | list if schema.type is iterable and schema.type is not string
                      and schema.type else schema.type | upper) }}
{%- endmacro %}
{%- macro element(schema) %}
  {%- for key, v in schema | dictsort if v is not none %}
    {{- members(v) if key == 'properties' else type_of(schema) if key == 'type' else key ~ ':' ~ value(v, true) }}
    {{- '' if loop.last else ',' }}
  {%- endfor %}
{%- endmacro %}
{%- macro members(properties) %}
  {{- 'properties:{' }}
  {%- for name, p in properties | dictsort %}
    {{- name ~ ':{' ~ ('description:' ~ value(p.description) ~ ',' if p.description else '') }}
    {%- if p.enum and p.type == 'string' %}{{ 'enum:' ~ value(p.enum, true) ~ ',' }}{% endif %}
    {%- if p.type == 'array' and p['items'] is mapping and p['items'] %}{{ 'items:{' ~ element(p['items']) ~ '},' }}{% endif %}
    {{- 'nullable:true,' if p.nullable else '' }}
    {%- if p.type == 'object' %}
      {{- members(p.properties or {}) ~ ',' ~ ('required:' ~ value(p.required) ~ ',' if p.required else '') }}
    {%- endif %}
    {{- type_of(p) ~ ('}' if loop.last else '},') }}
  {%- endfor %}
  {{- '}' }}
{%- endmacro %}
{%- set has_system = messages[0].role == 'system' %}
{%- set turns = messages[1:] if has_system else messages %}
{{- bos_token }}
{%- if enable_thinking or tools or has_system %}
  {{- '<|turn>system\n' ~ ('<|think|>\n' if enable_thinking else '') ~ (messages[0].content | trim if has_system else '') }}
  {%- for tool in tools or [] %}
    {%- set schema = tool.function.parameters %}
    {{- '<|tool>declaration:' ~ tool.function.name ~ '{description:' ~ value(tool.function.description) ~ ',parameters:{' }}
    {{- members(schema.properties) ~ ',' if schema.properties else '' }}
    {{- 'required:' ~ value(schema.required) ~ ',' if schema.required else '' }}
    {{- 'type:<|"|>OBJECT<|"|>}}<tool|>' }}
  {%- endfor %}
  {{- '<turn|>\n' }}
{%- endif %}
{%- set last = namespace(question=-1) %}
{%- for m in turns %}{% if m.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{%- for m in turns %}
  {%- if m.role == 'tool' %}
    {{- '<|tool_response>response:' ~ m.name ~ value({'value': m.content}) ~ '<tool_response|>' }}
    {%- continue %}
  {%- endif %}
  {%- if m.role != 'assistant' or loop.first or loop.previtem.role != 'tool' %}
    {{- '<|turn>' ~ ('model' if m.role == 'assistant' else m.role) ~ '\n' }}
  {%- endif %}
  {%- if m.reasoning_content and m.tool_calls and (preserve_thinking or loop.index0 > last.question) %}
    {{- '<|channel>thought\n' ~ m.reasoning_content ~ '\n<channel|>' }}
  {%- endif %}
  {{- m.content | trim }}
  {%- for call in m.tool_calls %}
    {{- '<|tool_call>call:' ~ call.function.name ~ value(call.function.arguments) ~ '<tool_call|>' }}
  {%- else %}{{ '<turn|>\n' }}{% endfor %}
{%- endfor %}
{%- if add_generation_prompt and messages[-1].role != 'tool' %}
  {{- '<|turn>model\n' }}
  <<?closes_thought:{{- '' if enable_thinking else '<|channel>thought\n<channel|>' }}?>>
{%- endif %})";

constexpr std::string_view kGptOss = R"(
{%- macro say(role, channel, text, ending='<|end|>') %}
  {{- '<|start|>' ~ role ~ ('<|channel|>' ~ channel if channel else '') ~ '<|message|>' ~ text ~ ending }}
{%- endmacro %}
{%- macro type_of(p) %}
  {%- set or_null = ' | null' if p.nullable else '' %}
  {%- if p.type == 'array' %}
    {%- set inner = type_of(p['items']) if p['items'] else 'any' %}
    {{- ('string' if p['items'] and p['items'].type == 'string' else 'any' if inner | length > 50 else inner) }}
    {{- '[]' ~ or_null }}
  {%- elif p.type == 'string' %}{{ '"' ~ p.enum | join('" | "') ~ '"' if p.enum else 'string' ~ or_null }}
  {%- elif p.type == 'object' and p.properties %}
    {{- '{\n' }}
    {%- for name, inner in p.properties | items %}
      {{- name ~ (': ' if name in (p.required or []) else '?: ') ~ '\n' ~ ' ' * 16 ~ type_of(inner) }}
      {{- '}' if loop.last else ', ' }}
    {%- endfor %}
  {%- elif p.type is string %}{{ {'integer': 'number', 'null': 'any'}.get(p.type, p.type) }}
  {%- elif p.type %}{{ p.type | join(' | ') }}
  {%- elif p.oneOf %}{% for option in p.oneOf %}{{ type_of(option) ~ ('' if loop.last else ' | ') }}{% endfor %}
  {%- else %}any{% endif %}
{%- endmacro %}
{%- macro declarations() %}
  {{- '# Tools\n\n## functions\n\nnamespace functions {\n\n' }}
  {%- for tool in tools | map(attribute='function') %}
    {{- '// ' ~ tool.description ~ '\ntype ' ~ tool.name ~ ' = (' }}
    {%- for name, p in (tool.parameters.properties or {}) | items %}
      {{- ('_: {\n' if loop.first else '') ~ ('// ' ~ p.description ~ '\n' if p.description else '') }}
      {{- name ~ (': ' if name in (tool.parameters.required or []) else '?: ') ~ type_of(p) }}
      {%- if p.default is defined %}{{ ', // default: ' ~ (p.default if p.enum else p.default | tojson) }}{% endif %}
      {{- ',\n}' if loop.last else ',\n' }}
    {%- endfor %}
    {{- ') => any;\n\n' }}
  {%- endfor %}
  {{- '} // namespace functions' }}
{%- endmacro %}
{{- say('system', '', (model_identity or 'You are ChatGPT, a large language model trained by OpenAI.')
    ~ '\nKnowledge cutoff: 2024-06\nCurrent date: ' ~ strftime_now('%Y-%m-%d')
    ~ '\n\nReasoning: ' ~ (reasoning_effort or 'medium')
    ~ '\n\n# Valid channels: analysis, commentary, final. Channel must be included for every message.'
    ~ ("\nCalls to these tools must go to the commentary channel: 'functions'." if tools else '')) }}
{%- set system = messages[0].content if messages[0].role == 'system' else '' %}
{%- if system or tools %}
  {{- say('developer', '', ('# Instructions\n\n' ~ system ~ '\n\n' if system else '') ~ (declarations() if tools else '')) }}
{%- endif %}
{%- set last = namespace(answer=-1) %}
{%- for m in messages %}
  {%- if m.role == 'assistant' and not m.tool_calls %}{% set last.answer = loop.index0 %}{% endif %}
{%- endfor %}
{%- for m in messages %}
  {%- if m.role == 'user' %}{{ say('user', '', m.content) }}
  {%- elif m.role == 'tool' %}{{ say('functions.' ~ m.name ~ ' to=assistant', 'commentary', m.content | tojson) }}
  {%- elif m.tool_calls %}
    {%- set function = m.tool_calls[0].function %}
    {{- say('assistant', 'analysis', m.thinking) if m.thinking and loop.index0 > last.answer else '' }}
    {{- say('assistant', 'commentary', m.content) if m.content else '' }}
    {{- say('assistant to=functions.' ~ function.name, 'commentary json', function.arguments | tojson, '<|call|>') }}
  {%- elif m.role == 'assistant' %}{{ say('assistant', 'final', m.content) }}{% endif %}
{%- endfor %}
{{- '<|start|>assistant' if add_generation_prompt else '' }})";

}  // namespace hearth::templates
