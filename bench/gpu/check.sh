#!/usr/bin/env bash
# Checks and times Hearth on the first GPU, with random weights made in memory. Needs only the driver.
#
#     check.sh [tests] [serve] [prompts] [offload] [formats] [depth] [drafting] [kernels] [sanitizer]
#
# With no argument it does all but the last, which needs compute-sanitizer.
set -uo pipefail
programs=$(mktemp -d)
trap 'rm -rf "$programs"' EXIT
tar -C "$programs" -xzf "$(dirname "$0")/programs.tar.gz"
export PATH=$programs/bin:$PATH LD_LIBRARY_PATH=$programs/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

read -ra models <<<"${MODELS:-LFM2.5-1.2B Ministral-3-3B Qwen3.5-4B gemma-4-E4B Qwen3.5-9B gpt-oss-20b Qwen3.6-27B \
gemma-4-26B-A4B:UD-Q4_K_M gemma-4-31B Qwen3.6-35B-A3B:UD-Q4_K_M}"
port=${PORT:-18080}
answer_tokens=${TOKENS:-4096}

# request METHOD PATH [BODY]
request() {
  local body=${3:-}
  exec 3<>"/dev/tcp/127.0.0.1/$port" || return
  printf '%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Type: application/json\r\n' "$1" "$2" >&3
  printf 'Content-Length: %d\r\n\r\n%s' "${#body}" "$body" >&3
  cat <&3
}

# The driver takes a minute to compile the paths of each other card, so they run side by side.
tests() {
  local jobs=() status=0
  HEARTH_TEST_CARD='75 64' cuda_test_75 --gtest_brief=1 & jobs+=($!)
  HEARTH_TEST_CARD='86 99' cuda_test_86 --gtest_brief=1 & jobs+=($!)
  HEARTH_TEST_CARD='120 99' cuda_test_90 --gtest_brief=1 & jobs+=($!)
  cuda_test --gtest_brief=1 || status=1
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

# Racecheck is slow, so it gets a test or two of each kernel, side by side.
sanitizer() {
  local jobs=() status=0 most='-*Family*:*Crowd*:*Waves*:Picks.Equal*'
  run_tool() { compute-sanitizer --tool "$1" --error-exitcode 1 cuda_test --gtest_brief=1 --gtest_filter="$2"; }
  run_tool memcheck "$most" & jobs+=($!)
  run_tool synccheck "$most" & jobs+=($!)
  for filter in 'Primitives.*' '*Multiplies*/Q6_K' '*Multiplies*/IQ2_S' '*Residual*' '*RouteTokens*' 'Mixers.*' \
    '*Attention*/2x256' '*CacheType*/turbo3_q8_0' '*CacheType*/f16_f16' 'Picks.Feed*' 'Drafting.AnMtpBlockDrafts'; do
    run_tool racecheck "$filter" & jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

# One unstreamed chat request, timed by the client, so the prompt counts too.
serve() {
  local question='Write a long and thorough guide to language models: their history, architecture, training and limits.'
  printf '| %-27s | %8s | %8s |\n' model ready_ms tokens/s
  for model in "${models[@]}"; do
    local started ready finished reply
    started=$(date +%s%N)
    hearth serve -m "random:$model" --port "$port" -ngl all -fit off -c 32768 --spec-type none 2>"$programs/log" &
    until request GET /health 2>/dev/null | grep -q '"ok"'; do
      kill -0 $! 2>/dev/null || { cat "$programs/log"; return 1; }
      sleep 0.05
    done
    ready=$(date +%s%N)
    reply=$(request POST /v1/chat/completions \
      "{\"messages\":[{\"role\":\"user\",\"content\":\"$question\"}],\"max_tokens\":$answer_tokens,\"ignore_eos\":true}")
    finished=$(date +%s%N)
    kill $! && wait $!
    grep -q "\"completion_tokens\":$answer_tokens" <<<"$reply" || { tail -c 500 <<<"$reply"; return 1; }
    printf '| %-27s | %8d | %8d |\n' "$model" $(((ready - started) / 1000000)) \
      $((answer_tokens * 1000000000 / (finished - ready)))
  done
}

bench() { hearth bench -r 2 "$@"; }

prompts() { bench -p 512,4096 -n 0 -m "$(printf 'random:%s\n' "${models[@]}" | paste -sd,)"; }

offload() {
  bench -m random:granite-4.1-8b -ngl 25,0 -p 512 -n 16 &&
    bench -m random:Qwen3.6-35B-A3B:UD-Q4_K_M -ncmoe 40 -p 2048 -n 32
}

formats() {
  for type in IQ2_XXS IQ2_S Q3_K IQ4_XS Q4_0 Q4_1 Q5_K; do
    bench -m "random:gemma-4-31B:$type" -d 32768 -p 512 -n 32 | grep '@' || return
  done
}

drafting() {
  hearth_drafting context=2048 rounds=25 random:Qwen3.6-27B-MTP random:Qwen3.6-35B-A3B-MTP:UD-Q4_K_M \
    random:gemma-4-31B,random:gemma-4-31B-assistant:Q8_0
}

# Each cache type at 32K, and then the largest Gemma at its full length.
depth() {
  for type in f16 q8_0 turbo4 turbo3; do
    bench -m random:Ministral-3-3B,random:Qwen3.5-9B,random:gemma-4-31B -ctk $type -ctv $type -d 32768 -p 512 -n 32 || return
  done
  for type in q8_0 turbo3; do bench -m random:gemma-4-31B -ctk $type -ctv $type -d 262080 -p 0 -n 32 || return; done
}

kernels() { gpu_profile prompt=1 "${models[@]/#/random:}"; }

[ $# -gt 0 ] || set -- tests serve prompts offload formats depth drafting kernels
hearth --list-devices
status=0
for part in "$@"; do
  printf '\n## %s\n\n' "$part"
  "$part" || status=1
done
exit $status
