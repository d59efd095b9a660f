import { events, ServerError } from "./api.js";
import { preferences } from "./preferences.js";

/**
 * An answer in the making.
 * @typedef {object} Run
 * @property {import("./conversation.js").Message} message
 * @property {string} activity What it waits for; empty once tokens flow.
 * @property {AbortController} controller
 */

/**
 * @param {string} model
 * @param {object[]} history
 */
function requestFor(model, history) {
  const { system, thinking, sampling } = preferences;
  return {
    ...sampling,
    model,
    messages: system.trim() ? [{ role: "system", content: system }, ...history] : history,
    chat_template_kwargs: thinking ? { enable_thinking: thinking === "on" } : undefined,
    stream: true,
    timings_per_token: true,
    return_progress: true,
  };
}

/**
 * Streams into the run's message. Its `ending` is cleared only by the server's word, so a reload midway leaves it true.
 * @param {Run} run
 * @param {object[]} history
 * @param {() => void} changed
 */
export async function answer(run, history, changed) {
  const { message, controller } = run;
  Object.assign(message, { reasoning: "", ending: "This answer was interrupted." });
  try {
    const request = requestFor(message.model ?? "", history);
    for await (const chunk of events("v1/chat/completions", request, controller.signal)) {
      const { delta = {}, finish_reason } = chunk.choices[0] ?? {};
      const progress = chunk.prompt_progress;
      message.content += delta.content ?? "";
      message.reasoning += delta.reasoning_content ?? "";
      message.timings = chunk.timings ?? message.timings;
      if (finish_reason) message.ending = finish_reason === "length" ? "Cut off by max_tokens or the context." : "";
      if (progress) run.activity = `Reading the prompt: ${Math.floor((100 * progress.processed) / progress.total)}%`;
      if (message.content || message.reasoning) run.activity = "";
      changed();
    }
  } catch (error) {
    if (controller.signal.aborted) message.ending = "Stopped.";
    else if (error instanceof ServerError) message.ending = error.message;
  }
}
