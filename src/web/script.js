// A browser may keep a page in memory for its Back button, whatever Cache-Control says.
// Such a page is hidden and loaded again, so that Back shows nothing after signing out.
addEventListener("pagehide", (event) => (document.body.hidden = event.persisted));
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const button of document.querySelectorAll("button.copy")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // `navigator.clipboard` is missing over plain HTTP.
    if (document.execCommand("copy")) button.textContent = "Copied";
  });
}
