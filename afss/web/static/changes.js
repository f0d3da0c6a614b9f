// Sends a change, and tells the user what became of it.

import { Refusal, request } from "./api.js";
import { $ } from "./dom.js";

/** Resolves to a line about the saving, or to null once `dialog` shows why it was refused. */
export async function change(dialog, url, method, body) {
  if (dialog.ariaBusy === "true") return null;
  dialog.ariaBusy = "true";
  $(".problem", dialog).textContent = "";
  try {
    const { saved_to, notice } = await (await request(url, method, body)).json();
    if (notice) {
      $("#notice span").textContent = notice;
      $("#notice").className = saved_to ? "banner" : "banner warn";
      $("#notice").hidden = false;
    }
    document.dispatchEvent(new Event("changed"));
    return notice ?? `Saved to ${saved_to}`;
  } catch (error) {
    const cause = error instanceof Refusal ? error.message : "AFSS is not answering.";
    $(".problem", dialog).textContent = cause;
    return null;
  } finally {
    dialog.ariaBusy = "false";
  }
}
