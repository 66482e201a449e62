//! The frame around every page, and the files that it loads.

use axum::Router;
use axum::routing::get;
use http::header;
use maud::{DOCTYPE, Markup, html};

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// The product's name, in the header and in titles.
    pub name: &'a str,
    /// The path that all of the site's pages are under, with no `/` at its end. It may be empty.
    pub base: &'a str,
}

/// The header of a page for someone who is signed in.
pub struct Header<'a> {
    /// Each tab's path and label.
    pub tabs: &'a [(&'a str, &'a str)],
    /// The path of the tab that the page belongs to.
    pub current: &'a str,
    /// What follows the tabs, such as the form that signs out.
    pub tools: Markup,
}

impl Frame<'_> {
    pub fn assets<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let assets = [
            ("style.css", "text/css; charset=utf-8", include_str!("style.css")),
            ("script.js", "text/javascript; charset=utf-8", include_str!("script.js")),
            ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
        ];
        assets.into_iter().fold(Router::new(), |router, (file, kind, text)| {
            let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")];
            router.route(&self.asset(file), get((headers, text)))
        })
    }

    pub fn page(&self, header: Header, title: &str, content: Markup) -> Markup {
        let home = if self.base.is_empty() { "/" } else { self.base };
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.top { div {
                a.brand href=(home) aria-label=(self.name) { (self.logo()) span { (self.name) } }
                nav {
                    @for (path, label) in header.tabs {
                        a href=(path) aria-current=[(*path == header.current).then_some("page")] { (label) }
                    }
                }
                (header.tools)
            } }
            main #content tabindex="-1" { (content) }
        };
        self.document(title, body)
    }

    /// A page for someone who is not signed in.
    pub fn bare(&self, title: &str, content: Markup) -> Markup {
        self.document(title, html! { main.gate { h1.brand { (self.logo()) (self.name) } (content) } })
    }

    fn document(&self, title: &str, body: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · " (self.name) }
                    link rel="icon" href=(self.asset("icon.svg"));
                    link rel="stylesheet" href=(self.asset("style.css"));
                    script defer src=(self.asset("script.js")) {}
                }
                body { (body) }
            }
        }
    }

    fn logo(&self) -> Markup {
        html! { img src=(self.asset("icon.svg")) alt="" width="26" height="26"; }
    }

    fn asset(&self, file: &str) -> String {
        format!("{}/{file}", self.base)
    }
}
