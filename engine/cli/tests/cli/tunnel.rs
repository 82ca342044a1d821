//! A cluster behind an HTTP proxy.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread::spawn;

use serde_json::{Value, json};

use crate::user::{User, bed};

/// Leads to `server` whatever it is asked, and tells the first line of each request.
pub fn tunnel(server: String) -> (SocketAddr, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (tell, asked) = channel();
    let address = listener.local_addr().unwrap();
    spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            _ = tell.send(head.into_iter().next().unwrap_or_default());
            _ = client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            let server = TcpStream::connect(&server).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let mut from = from.try_clone().unwrap();
                let mut to = to.try_clone().unwrap();
                spawn(move || copy(&mut from, &mut to));
            }
        }
    });
    (address, asked)
}

/// Writes the bed's kubeconfig to `named.json` and `own.json`. The first has
/// a host name that only a proxy can resolve, and the second has a `proxy-url`.
fn write_kubeconfigs(user: &User, proxy: SocketAddr) {
    let mut named = kubeconfig();
    named["clusters"][0]["cluster"]["server"] = json!("https://cluster.invalid:6443");
    named["clusters"][0]["cluster"]["tls-server-name"] = json!("127.0.0.1");
    user.write("named.json", named.to_string());
    let mut own = kubeconfig();
    own["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://{proxy}"));
    user.write("own.json", own.to_string());
}

fn kubeconfig() -> Value {
    serde_json::from_slice(&std::fs::read(bed().join("kubeconfig")).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the test bed"]
fn a_proxy_is_used_when_kubectl_uses_it() {
    let server = kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    let (proxy, asked) = tunnel(server.clone());
    let user = User::new();
    user.write("loopback.json", kubeconfig().to_string());
    write_kubeconfigs(&user, proxy);
    for (variables, expected) in [
        ("KUBECONFIG=loopback.json", None),
        ("KUBECONFIG=named.json NO_PROXY=other.invalid,", Some("cluster.invalid:6443")),
        ("KUBECONFIG=own.json NO_PROXY=127.0.0.1", Some(&server)),
    ] {
        for command in ["kubectl get --raw /version", "phaseline resume"] {
            user.shell(&format!("export HTTPS_PROXY={proxy} {variables}; {command}")).exits(0);
            let expected = expected.map(|server| format!("CONNECT {server} HTTP/1.1"));
            assert_eq!(asked.try_iter().last(), expected, "{variables} {command}");
        }
    }

    let namespace = User::on_the_bed().namespace().to_owned();
    let behind_proxy = |line: &str| {
        user.shell(&format!("export HTTPS_PROXY={proxy} KUBECONFIG=named.json; {line} -n {namespace}"))
            .exits(0)
    };
    user.ok("package new app");
    behind_proxy("phaseline install ./app --instance app --create-namespace");
    assert_ne!(behind_proxy("kubectl get configmaps -l heritage=kudo -o name").out, "");
    behind_proxy("phaseline uninstall app");
    assert_eq!(behind_proxy("kubectl get all,configmaps -l heritage=kudo -o name").out, "");
}

#[test]
#[ignore = "needs the test bed"]
fn a_proxy_that_is_of_no_use_is_named_without_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = listener.local_addr().unwrap();
    spawn(move || listener.incoming().for_each(drop));
    let user = User::new();
    write_kubeconfigs(&user, proxy);
    for (scheme, cause) in [("http://", "reached"), ("", "reached"), ("ftp://", "not supported")] {
        let line =
            format!("export HTTPS_PROXY={scheme}me:marker@{proxy}; phaseline resume --kubeconfig named.json");
        let said = user.shell(&line).exits(2).err;
        assert!(said.contains("through the proxy 127.0.0.1: ") && said.contains(cause), "{said}");
        assert!(!said.contains("marker"), "{said}");
    }
}
