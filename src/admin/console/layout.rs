//! The frame around every page.

use maud::{DOCTYPE, Markup, html};

use super::session::Operator;
use super::{ACCOUNTS, BACKENDS, FIND, HOME};

/// A page with the navigation. `section` is the path of the tab that it belongs to.
pub fn page(operator: &Operator, section: &str, title: &str, content: Markup) -> Markup {
    document(
        title,
        html! {
            header.top { div {
                a.brand href=(HOME) aria-label="metergate" { (logo()) span.wide { "metergate" } }
                nav {
                    @for (path, label) in [(HOME, "Overview"), (ACCOUNTS, "Accounts"), (BACKENDS, "Backends")] {
                        a href=(path) aria-current=[(path == section).then_some("page")] { (label) }
                    }
                }
                form role="search" method="post" action=(FIND) {
                    input type="search" name="q" placeholder="Name, email, id or secret" autocomplete="off"
                        aria-label="Find" required;
                }
                (operator.form("/console/sign-out", html! { button.quiet { "Sign out" } }))
            } }
            main { (content) }
        },
    )
}

/// A page for someone who is not signed in.
pub fn bare(title: &str, content: Markup) -> Markup {
    document(title, html! { main.gate { h1.brand { (logo()) "metergate" } (content) } })
}

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · metergate" }
                link rel="icon" href="/console/icon.svg";
                link rel="stylesheet" href="/console/style.css";
            }
            body { (body) }
        }
    }
}

fn logo() -> Markup {
    html! { img src="/console/icon.svg" alt="" width="26" height="26"; }
}
