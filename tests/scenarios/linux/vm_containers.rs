//! Containers that use a volume, or are stored on one.

use super::host::{Host, escaped};

/// Makes the image `t`, and runs it as `t-box` with these options.
fn run(engine: &str, options: &str) -> String {
    format!(
        "tar -C /bin -c busybox | {engine} import - t
        {engine} run -d --name t-box --network none --restart always {options} t /busybox sh -c \
            'trap exit TERM; /busybox sleep 999 & wait'\n"
    )
}

#[test]
fn a_docker_container_is_named_stopped_and_kept_from_restarting() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(&format!("systemctl start docker; {}", run("docker", "-v /t/data:/data")));
    let seen = host.inspect(&format!("{}unit name=docker:t-none", volume.order()));
    seen.has("holder unit=docker:t-box main=1");
    seen.has("unit name=docker:t-box exists=1 active=1 enabled=1 engine=");
    seen.has("unit name=docker:t-none exists=");

    let guard = format!("guard unit=docker:t-box volume={} paths=/t/data", volume.id);
    host.let_go(&[&volume], &format!("{guard}\nstop unit=docker:t-box\nstop unit=docker:t-none"));
    host.sh("if mkdir /t/data/sub; then exit 1; fi");
    let state = "docker inspect -f '{{.State.Status}} {{.HostConfig.RestartPolicy.Name}}' t-box";
    assert_eq!(host.sh(&format!("systemctl restart docker; {state}")), "exited no\n");

    let mount = volume.mount("ext4", "/t/data");
    host.acquire(&format!("{}{mount}\n{guard}\nstart unit=docker:t-box", volume.order())).succeeds();
    assert_eq!(host.sh(state), "running always\n");
    host.sh("docker rm -f t-box; systemctl stop docker.socket docker containerd");
}

#[test]
fn a_container_that_is_started_by_hand_cannot_write_to_the_bare_directory() {
    let Some(mut host) = Host::take() else { return };
    let (volume, path) = (host.ext4(), "/t/my $(data)");
    let guard = |paths: &str| format!("guard unit=docker:t-box volume={} paths={paths}\n", volume.id);
    let arrive = format!("{}{}{}\n", volume.order(), guard(&escaped(path)), volume.mount("ext4", path));
    let write = "docker exec t-box /busybox touch /data/file";
    let is_sealed = |host: &mut Host| {
        let bare = format!("umount '{path}' || true; lsattr -d '{path}' | cut -d ' ' -f 1");
        host.sh(&format!("unshare -m bash <<'END'\n{bare}\nEND")).contains('i')
    };
    // The mount point is of our making, and Docker would make it again if it were removed.
    host.acquire(&arrive).succeeds();
    host.sh(&format!("systemctl start docker; {} {write}", run("docker", &format!("-v '{path}':/data"))));
    assert!(is_sealed(&mut host), "it is ready for a boot without the volume");

    host.let_go(&[&volume], "stop unit=docker:t-box");
    host.sh(&format!("docker start t-box; if {write}; then exit 1; fi; docker stop t-box"));

    let other = host.ext4();
    host.acquire(&format!("{}{}", other.order(), other.mount("ext4", &format!("{path}/other")))).succeeds();
    host.let_go(&[&other], "");
    assert!(is_sealed(&mut host), "another volume may be mounted below it");

    host.acquire(&format!("{arrive}start unit=docker:t-box")).succeeds();
    host.sh(write);
    host.acquire(&guard("")).succeeds();
    assert!(!is_sealed(&mut host), "it goes with the guard");

    host.sh(&format!("docker rm -f t-box; umount '{path}'; chattr +i '{path}'"));
    host.acquire(&guard(&escaped(path))).succeeds();
    host.acquire(&guard("")).succeeds();
    assert!(is_sealed(&mut host), "the user's own stays");
    host.sh("systemctl stop docker.socket docker containerd");
}

#[test]
fn dockers_data_root_travels_with_its_containers() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(&format!(
        r#"cp /etc/docker/daemon.json /t; sed -i 's|{{|{{"data-root": "/t/data/docker", |' /etc/docker/daemon.json
        systemctl start docker; {}"#,
        run("docker", "")
    ));
    let seen = host.inspect(&volume.order());
    seen.has("holder unit=docker.service main=1");
    seen.has("unit name=docker:t-box engine=docker.service");
    seen.has("unit name=docker.service triggers=docker.socket");
    seen.lacks("foreign");
    assert_eq!(seen.all("mount").len(), 1, "{seen}");

    let units =
        |verb| ["docker.service", "docker:t-box", "docker.socket"].map(|unit| format!("{verb} unit={unit}\n")).concat();
    host.let_go(&[&volume], &units("stop"));
    host.acquire(&format!("{}{}{}", volume.order(), units("start"), volume.mount("ext4", "/t/data"))).succeeds();
    host.sh("docker exec t-box /busybox true; docker rm -f t-box; systemctl stop docker.socket docker containerd
        cp /t/daemon.json /etc/docker");
}

#[test]
fn a_podman_container_is_named_stopped_and_guarded() {
    let Some(mut host) = Host::take() else { return };
    let volume = host.mounted("/t/data");
    host.sh(&format!("unset INVOCATION_ID; {}", run("podman", "-v /t/data:/data")));
    host.inspect(&volume.order()).has("holder unit=podman:t-box main=1");

    let guard = format!("guard unit=podman:t-box volume={} paths=/t/data", volume.id);
    let line = escaped(&volume.line("/t/data"));
    host.let_go(&[&volume], &format!("{guard}\ndrop text={line}\nstop unit=podman:t-box"));
    host.sh("if systemctl start podman-restart; then exit 1; fi");
    host.acquire(&format!("{}{}\nstart unit=podman:t-box", volume.order(), volume.mount("ext4", "/t/data"))).succeeds();
    host.sh("podman rm -f t-box");
}
