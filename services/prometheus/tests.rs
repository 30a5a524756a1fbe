//! Scrapes a job while it runs, and after it has ended.

use std::net::SocketAddr;
use std::time::Instant;

use super::*;

fn scrape_until(address: SocketAddr, lines: &[&str]) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let (mut server, mut page) = (TcpStream::connect(address).unwrap(), String::new());
        server.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        server.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        server.read_to_string(&mut page).unwrap();
        assert!(page.starts_with("HTTP/1.1 200 OK\r\n"), "{page}");
        if lines.iter().all(|wanted| page.lines().any(|line| line == *wanted)) {
            return;
        }
        assert!(Instant::now() < deadline, "not all of {lines:#?} are in {page}");
        thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_scrape_on_loopback_shows_the_job() {
    let address = serve_metrics(0).unwrap();
    assert_eq!(address.ip(), Ipv4Addr::LOCALHOST);
    let (input, source) = sources::push(8);
    let job = count_clicks(source).spawn().unwrap();
    for click in [(1, 101), (1, 112), (2, 113)] {
        input.send(click).unwrap();
    }
    let running = [
        "highwater_job_running 1",
        "# TYPE highwater_operator_records_in_total counter",
        r#"highwater_operator_records_in_total{operator="clicks"} 3"#,
        r#"highwater_operator_partitions{operator="clicks",state="active"} 1"#,
        r#"highwater_operator_watermark_timestamp_seconds{operator="clicks"} 113"#,
        r#"highwater_operator_open_windows{operator="counts"} 2"#,
    ];
    scrape_until(address, &running);
    drop(input);
    let ended =
        ["highwater_job_running 0", r#"highwater_operator_records_out_total{operator="counts"} 3"#];
    scrape_until(address, &ended);
    job.join().unwrap();
}
