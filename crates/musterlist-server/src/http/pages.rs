//! The pages: `/`, the players' browser and the operator's console.
//!
//! Every link and redirect is relative, so that a proxy can mount the service under any path. The
//! path of an asset holds a hash of them all, and a page is checked on each visit, so a browser
//! never mixes the files of two versions.

mod file;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use axum::http::{HeaderMap, Uri};
use axum::response::Redirect;
use axum::routing::{MethodRouter, get};
use file::File;
use xxhash_rust::xxh3::Xxh3;

use super::request::{self, Segments};
use super::routes::Readers::OurPages;
use super::routes::Routes;
use super::service::Service;
use crate::refusal::Refusal;

/// A path under `web/`, and the file's text.
type Source = (&'static str, &'static str);

macro_rules! sources {
    ($folder:literal: $($name:literal)*) => {
        &[$((
            concat!($folder, "/", $name),
            include_str!(concat!("../../web/", $folder, "/", $name)),
        )),*]
    };
}

const CLIENT: &[Source] = sources!("client": "musterlist.js");
const LOOK: &[Source] = sources!("common": "icon.svg" "base.css" "controls.css" "content.css");
const COMMON: &[Source] = sources!("common":
    "controls.js" "dialog.js" "dom.js" "format.js" "icons.js" "server.js" "states.js" "storage.js"
    "table.js"
);
const BROWSER: &[Source] = sources!("browser":
    "browser.css" "details.js" "facets.js" "favourites.js" "filters.js" "list.js" "main.js"
    "results.js" "rows.js" "view.js"
);
const CONSOLE: &[Source] = sources!("console":
    "console.css" "chart.css" "api.js" "app.js" "apps.js" "bans.js" "chart.js" "forms.js"
    "layout.js" "locations.js" "main.js" "overview.js" "servers.js" "settings.js" "sign-in.js"
    "snippets.js" "tokens.js"
);

/// No inline code, nothing from elsewhere, and no way for a script to turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    base-uri 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

static PUBLIC_ASSETS: LazyLock<Assets> =
    LazyLock::new(|| Assets::new(&[LOOK, CLIENT, COMMON, BROWSER]));
static CONSOLE_ASSETS: LazyLock<Assets> =
    LazyLock::new(|| Assets::new(&[LOOK, CLIENT, COMMON, CONSOLE]));

/// The home page links to the console only if `with_console`.
pub(super) fn add_public_routes(routes: &mut Routes, with_console: bool) {
    let link = r#"<a href="admin">Operator's console</a>"#;
    let home = include_str!("../../web/home/index.html")
        .replace("{console}", if with_console { link } else { "" });
    let home = PUBLIC_ASSETS.link(&home, "assets", LOOK);
    let home = page(home, "form-action 'self'; frame-ancestors 'none'");
    // It is the same for every id: only the list's own answer says whether there is such an app.
    let browser = include_str!("../../web/browser/index.html");
    let browser = PUBLIC_ASSETS.link(browser, "../assets", &PUBLIC_ASSETS.sources);
    // It measures latency to anywhere, and a game's site may frame it.
    let browser = page(browser, "connect-src 'self' ws: wss:; form-action 'none'");
    routes.undocumented("other", OurPages, "/", home);
    routes.undocumented("other", OurPages, "/apps", get(to_named_app));
    routes.undocumented("page", OurPages, "/apps/{publicId}", browser);
    routes.undocumented("page", OurPages, "/apps/{publicId}/", get(without_last_slash));
    routes.undocumented("other", OurPages, "/assets/{version}/{*path}", assets(&PUBLIC_ASSETS));
}

pub(super) fn add_console_routes(routes: &mut Routes) {
    let console = include_str!("../../web/console/index.html");
    let console = CONSOLE_ASSETS.link(console, "admin/assets", &CONSOLE_ASSETS.sources);
    let console = page(console, "connect-src 'self'; form-action 'none'; frame-ancestors 'none'");
    routes.undocumented("admin", OurPages, "/admin", console);
    routes.undocumented("admin", OurPages, "/admin/", get(without_last_slash));
    let files = assets(&CONSOLE_ASSETS);
    routes.undocumented("admin", OurPages, "/admin/assets/{version}/{*path}", files);
}

fn page(html: String, rules: &str) -> MethodRouter<Arc<Service>> {
    let page = Arc::new(File::page(html, &format!("{POLICY}; {rules}")));
    get(async move |request: HeaderMap| page.answer(&request))
}

fn assets(assets: &'static Assets) -> MethodRouter<Arc<Service>> {
    get(async move |Segments((version, path)): Segments<(String, String)>, request: HeaderMap| {
        match assets.files.get(path.as_str()).filter(|_| version == assets.version) {
            Some(file) => Ok(file.answer(&request)),
            None => Err(Refusal::NotFound("this version has no such file: reload the page".into())),
        }
    })
}

/// Where the form on `/` leads.
async fn to_named_app(uri: Uri) -> Redirect {
    let id = request::parameter(&uri, "id").unwrap_or_default();
    let id: String = form_urlencoded::byte_serialize(id.trim().as_bytes()).collect();
    Redirect::to(&if id.is_empty() { "./".into() } else { format!("apps/{id}") })
}

async fn without_last_slash(uri: Uri) -> Redirect {
    let name = uri.path().rsplit('/').nth(1).unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Redirect::to(&format!("../{name}{query}"))
}

/// The files that a page loads.
struct Assets {
    version: String,
    sources: Vec<Source>,
    files: HashMap<&'static str, File>,
}

impl Assets {
    fn new(groups: &[&[Source]]) -> Self {
        let sources = groups.concat();
        let mut hash = Xxh3::new();
        for part in sources.iter().flat_map(|&(path, text)| [path, text]) {
            hash.update(part.as_bytes());
        }
        let files = sources.iter().map(|&(path, text)| (path, File::asset(path, text))).collect();
        Self { version: format!("{:016x}", hash.digest()), sources, files }
    }

    /// Completes a page that finds these under `folder`. Naming every module up front saves the
    /// round trips in which a browser would discover them.
    fn link(&self, html: &str, folder: &str, needed: &[Source]) -> String {
        let links = needed.iter().filter_map(|(path, _)| {
            let relation = match path.rsplit_once('.')?.1 {
                "css" => "stylesheet",
                "js" => "modulepreload",
                _ => return None,
            };
            Some(format!(r#"<link rel="{relation}" href="{{assets}}/{path}">"#))
        });
        html.replace("{links}", &links.collect::<Vec<_>>().join("\n    "))
            .replace("{assets}", &format!("{folder}/{}", self.version))
    }
}
