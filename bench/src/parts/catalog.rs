//! Whether the time of an admin change follows the change, and not the catalog.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::Run;
use crate::table::{Table, time};

pub(super) fn run(run: &Run) -> Result<()> {
    let service = run.service(&[])?;
    let app = service.create_bare_app(&json!({"name": "first"}))?;
    let export = service.admin("GET", "/admin/v1/export", &json!({}))?;
    let mut table = Table::new("A large catalog", &["Change", "Time"]);
    let mut measure = |name: &str, path: &str, body: &Value| -> Result<()> {
        let start = Instant::now();
        service.admin("POST", &format!("/admin/v1{path}"), body)?;
        table.row(name, &[time(start.elapsed())]);
        Ok(())
    };
    let bans = format!("/apps/{}/bans", app.id);
    measure("one ban, in an empty catalog", &bans, &json!({"target": "first"}))?;

    let mut with_bans = export.clone();
    with_bans["apps"][0]["bans"] =
        (0..300_000).map(|n| json!({"target": format!("s{n}")})).collect();
    measure("an import of 300,000 bans", "/import", &with_bans)?;
    measure("one more ban", &bans, &json!({"target": "last"}))?;

    let mut with_apps = export.clone();
    let app = |number: u32| {
        let mut app = export["apps"][0].clone();
        app["name"] = json!(format!("game {number}"));
        app["publicId"] = json!(format!("dscp_{number}"));
        app["tokens"] = json!([]);
        app
    };
    with_apps["apps"] = (0..35_000).map(app).collect();
    measure("an import of 35,000 apps", "/import", &with_apps)?;
    measure("one more app", "/apps", &json!({"name": "last"}))
}
