#!/usr/bin/env bash
# A broker's first boot on Amazon Linux 2023. The stack puts its settings above, and passes it as
# user data. Later boots need only the systemd units that it installs.
set -euo pipefail

# Empty on an instance. Tests give a directory to stand in for the file system.
root=${TEST_ROOT:-}
home=$root/opt/millrace

# CloudFormation waits an hour. Giving up sooner tells it why, in the log.
readonly TAKEOVER_LIMIT_SECONDS=2700
# CloudWatch's agent sends every five seconds.
readonly LOG_DELAY_SECONDS=10

retry() {
  local attempt
  for attempt in 1 2 3 4 5; do
    # Under a trap, a bare return gives the status that set the trap off.
    "$@" && return 0
    sleep $((attempt * 5))
  done
  "$@"
}

metadata() {
  ec2-metadata "$1" | cut -d ' ' -f 2
}

# On success, CloudFormation ends the instance that this one replaces. Outside a deploy nothing
# waits for the signal, and it is refused.
finish() {
  echo "Millrace's boot ended: $status"
  # A rollback ends the instance, and the log's last lines are the ones that say why.
  [[ $status == SUCCESS ]] || sleep "$LOG_DELAY_SECONDS"
  retry aws cloudformation signal-resource --stack-name "$MILLRACE_STACK" \
    --logical-resource-id "$MILLRACE_GROUP_ID" --unique-id "$MILLRACE_INSTANCE" --status "$status" &&
    return 0
  echo "CloudFormation took no signal, which is as it should be outside a deploy."
  [[ $status == SUCCESS ]] || is_serving || give_way
}

is_serving() {
  [[ $has_units ]] && curl -fsS -m 5 -o /dev/null "http://$MILLRACE_HTTP_ADDRESS/v1/health"
}

# EC2 finds this instance healthy, so its slot would stay empty. Another one boots in its place.
give_way() {
  local group
  retry aws autoscaling terminate-instance-in-auto-scaling-group --instance-id "$MILLRACE_INSTANCE" \
    --no-should-decrement-desired-capacity
  # A broker may have run, and millrace-leave.service sees to what it holds.
  [[ $has_units ]] && return 0
  group=$(retry aws cloudformation describe-stack-resource --stack-name "$MILLRACE_STACK" \
    --logical-resource-id "$MILLRACE_GROUP_ID" \
    --query StackResourceDetail.PhysicalResourceId --output text)
  retry aws autoscaling complete-lifecycle-action --auto-scaling-group-name "$group" \
    --lifecycle-hook-name "$MILLRACE_HOOK" --instance-id "$MILLRACE_INSTANCE" \
    --lifecycle-action-result CONTINUE
}

ship_logs() {
  local config=$root/etc/millrace/log-agent.json
  cat >"$config" <<JSON
{"logs": {"logs_collected": {"files": {"collect_list": [
  {"file_path": "/var/log/millrace/broker.log", "log_group_name": "$MILLRACE_LOG_GROUP",
   "log_stream_name": "$MILLRACE_SLOT/$MILLRACE_INSTANCE/broker"},
  {"file_path": "/var/log/millrace/leave.log", "log_group_name": "$MILLRACE_LOG_GROUP",
   "log_stream_name": "$MILLRACE_SLOT/$MILLRACE_INSTANCE/leave"},
  {"file_path": "/var/log/cloud-init-output.log", "log_group_name": "$MILLRACE_LOG_GROUP",
   "log_stream_name": "$MILLRACE_SLOT/$MILLRACE_INSTANCE/boot"}
]}}}}
JSON
  "$root/opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent-ctl" \
    -a fetch-config -m ec2 -s -c "file:$config"
}

install_millrace() {
  retry aws s3 cp --only-show-errors "$MILLRACE_BUNDLE" "$home.zip"
  unzip -q -o "$home.zip" -d "$home"
  chmod -R u=rwX,go=rX "$home"
  useradd --system --no-create-home --shell /sbin/nologin millrace
  cp "$home"/*.service "$root/etc/systemd/system/"
  cp "$home/logrotate.conf" "$root/etc/logrotate.d/millrace"
  # Brokers listen on their private address alone, and that is also the one that they advertise.
  address=$(metadata --local-ipv4)
  export MILLRACE_HTTP_ADDRESS=$address:$MILLRACE_HTTP_PORT
  export MILLRACE_RPC_ADDRESS=$address:$MILLRACE_RPC_PORT
  export MILLRACE_KAFKA_ADDRESS=$address:$MILLRACE_KAFKA_PORT
  export MILLRACE_DATA_DIR=$root/var/lib/millrace/data
  printenv | grep -E '^(MILLRACE_[A-Z_]+|AWS_REGION|UV_THREADPOOL_SIZE)=' >"$root/etc/millrace/environment"
}

MILLRACE_INSTANCE=$(retry metadata --instance-id)
export MILLRACE_INSTANCE
# Not the exit status, which is 0 in a shell that was interrupted.
status=FAILURE
has_units=
trap finish EXIT

mkdir -p "$root/etc/millrace" "$root/var/log/millrace"
retry dnf install --assumeyes --quiet nodejs24 amazon-cloudwatch-agent logrotate unzip xfsprogs
ship_logs
install_millrace
systemctl daemon-reload
has_units=yes
systemctl enable --now logrotate.timer millrace-leave.service millrace-disk.service millrace.service
"$root/usr/bin/node-24" "$home/gate.mjs" join "$TAKEOVER_LIMIT_SECONDS"
status=SUCCESS
