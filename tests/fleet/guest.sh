# shellcheck shell=bash
# What the steps of on_rig.rs share. Everything here stays on the guest's loopback.

# get PORT PATH: the body of the answer.
get() (
    exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
    printf 'GET %s HTTP/1.0\r\n\r\n' "$2" >&3
    answer=$(cat <&3)
    echo "${answer#*$'\r\n\r\n'}"
) 2>/dev/null

query() { get 9090 "/api/v1/query?query=$1"; }

# await PATTERN COMMAND...: runs the command, for up to two minutes, until its output matches.
await() {
    local pattern=$1 output tries
    shift
    for ((tries = 0; tries < 120; tries++)); do
        output=$("$@") || true
        [[ $output =~ $pattern ]] && echo "$output" && return
        sleep 1
    done
    echo "no $pattern from $*: $output" >&2
    tail "$TMPDIR"/*.log >&2
    return 1
}

# exporter PORT IOMMU,IOMMU FLAGS...: a host of its own, whose sysfs shows only those IOMMUs.
exporter() {
    local sys=$TMPDIR/sys$1 pmus=bus/event_source/devices
    mkdir -p "$sys/$pmus"
    ln -sf /sys/{class,devices,kernel} "$sys"
    ln -sf "/sys/$pmus/amd_iommu_${2%,*}" "/sys/$pmus/amd_iommu_${2#*,}" "$sys/$pmus"
    SYSFS_PATH=$sys metric-eval serve -M iommudte --listen "$1" "${@:3}" &>"$TMPDIR/$1.log" &
    echo $! >"$TMPDIR/$1.pid"
}

# start_prometheus FOLDER
start_prometheus() {
    metric-gen rules -M iommudte --window 20s >"$TMPDIR/rules.yml"
    cat >"$TMPDIR/prometheus.yml" <<YAML
global: {scrape_interval: 2s, evaluation_interval: 2s}
rule_files: [rules.yml]
scrape_configs:
  - job_name: fleet
    static_configs: [{targets: ["127.0.0.1:9001", "127.0.0.1:9002"]}]
YAML
    "$1/prometheus" --config.file="$TMPDIR/prometheus.yml" --storage.tsdb.path="$TMPDIR/data" \
        --web.listen-address=127.0.0.1:9090 &>"$TMPDIR/prometheus.log" &
}

# as_the_unit COMMAND...: with the privileges that contrib/metric-eval.service gives.
as_the_unit() {
    setpriv --reuid=65534 --regid=65534 --clear-groups --no-new-privs --bounding-set=-all,+perfmon \
        --inh-caps=+perfmon --ambient-caps=+perfmon "$@"
}
