//! A cluster behind an HTTP proxy.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::thread::spawn;

use kube::config::Kubeconfig;

use crate::user::{User, bed};

/// Leads to `server` whatever it is asked, and tells the first line of each request.
fn tunnel(server: String) -> (SocketAddr, Receiver<String>) {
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

#[test]
#[ignore = "needs the test bed"]
fn https_proxy_is_used_unless_no_proxy_lists_the_cluster() {
    let cluster = Kubeconfig::read_from(bed().join("kubeconfig")).unwrap().clusters.remove(0).cluster;
    let server = cluster.unwrap().server.unwrap().replace("https://", "");
    let user = User::on_the_bed();
    let (proxy, asked) = tunnel(server.clone());
    let behind = |line| user.shell(&format!("export HTTPS_PROXY=http://{proxy}\n{line}")).exits(0);
    user.ok("package new app");

    behind("export NO_PROXY=127.0.0.1; phaseline install ./app --instance app --create-namespace");
    assert_eq!(asked.try_recv().ok(), None);
    behind("phaseline uninstall --instance app");
    assert_eq!(asked.try_recv().unwrap(), format!("CONNECT {server} HTTP/1.1"));
    assert_eq!(user.kubectl("get all,configmaps -l heritage=kudo -o name"), "");
}

#[test]
#[ignore = "needs the test bed"]
fn a_proxy_that_is_of_no_use_is_named_without_its_password() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = listener.local_addr().unwrap();
    spawn(move || listener.incoming().for_each(drop));
    for (scheme, cause) in [("http://", "reached"), ("ftp://", "not supported"), ("", "not supported")] {
        let line = format!("export HTTPS_PROXY={scheme}me:marker@{proxy}; phaseline install examples/ledger");
        let said = User::on_the_bed().shell(&line).exits(2).err;
        assert!(said.contains("through the proxy 127.0.0.1: ") && said.contains(cause), "{said}");
        assert!(!said.contains("marker"), "{said}");
    }
}
