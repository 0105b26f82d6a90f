//! The account key and the certificate in `acme-0.1/`, which version 0.1 stored after an order from
//! Pebble. Every later version must go on using them, so they are never made again. The
//! certificate lasts until 2227, and neither key protects anything.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, thread};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::KeyPair;

use super::acme_proxy::{AcmeProxy, Request};
use super::authority::Authority;
use super::pebble::{Pebble, start, start_later};
use super::{name_loopback, sh};
use crate::lan::namespace::isolated;
use crate::service::eventually;

/// The folder's name is a hash of the directory's URL.
const ACCOUNT_KEY: &str = "acme/8b086f11f4aef126/account.der";
const CERTIFICATE: &str = "acme/8b086f11f4aef126/list.example.test.pem";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/operating/acme-0.1").join(name)
}

/// The certificate that a client gets, as PEM.
fn served() -> String {
    sh("openssl s_client -connect list.example.test:443 </dev/null | openssl x509")
}

/// The public key that a request is signed with, as the coordinates of its point.
fn signing_key(request: &Request) -> Vec<u8> {
    let key = &request.signed("protected")["jwk"];
    let decode = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(key[name].as_str().unwrap()).unwrap();
    [decode("x"), decode("y")].concat()
}

#[test]
#[ignore = "needs namespaces, pebble, faketime and openssl; scripts/test runs it"]
fn the_certificate_is_used_until_it_is_due_and_renewed_with_the_same_account() {
    isolated(|_| {
        let own = Authority::new();
        name_loopback(own.folder.path());
        let data = own.path("data");
        sh(&format!("cp -r {} {}", fixture("").display(), data.display()));
        let _pebble = Pebble::behind_proxy().start(&own);
        let proxy = AcmeProxy::start(&own, Request::forward);
        let stored = fs::read_to_string(fixture(CERTIFICATE)).unwrap();

        let service = start(&own);
        assert!(stored.contains(&served()));
        eventually("a look at the directory", || proxy.requests("/dir").pop());
        thread::sleep(Duration::from_secs(2));
        assert_eq!(proxy.requests("/").len(), 1, "nothing is registered or ordered");
        drop(service);

        let service = start_later(&own, "@2200-01-01 00:00:00");
        // The new certificate is from today, and so has expired by the service's date.
        service.line_with("the certificate has expired");
        let renewed = served();
        assert!(!stored.contains(&renewed));
        assert!(fs::read_to_string(data.join(CERTIFICATE)).unwrap().contains(&renewed));

        // An account is known by its key. The point's first byte only names its encoding.
        let key = fs::read(fixture(ACCOUNT_KEY)).unwrap();
        let point = KeyPair::try_from(key.as_slice()).unwrap().public_key_raw()[1..].to_vec();
        let sign_ins = proxy.requests("/sign-me-up");
        assert_eq!(sign_ins.iter().map(signing_key).collect::<Vec<_>>(), [point]);
        assert_eq!(fs::read(data.join(ACCOUNT_KEY)).unwrap(), key);
        assert!(!service.text().contains("cannot"), "{}", service.text());
    });
}
