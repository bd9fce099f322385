"""Each worker's control plane stands idle most of the time, so its timers are a large part of its cost."""

from benchmarks.support.audit import AuditedControlPlane

# Each kind's watch cache wakes every second. cloudctl reads none of these, and they work without one.
_UNCACHED = {
    "": "endpoints limitranges podtemplates replicationcontrollers secrets services",
    "admissionregistration.k8s.io": "mutatingwebhookconfigurations validatingadmissionpolicies "
    "validatingadmissionpolicybindings",
    "apiextensions.k8s.io": "customresourcedefinitions",
    "apiregistration.k8s.io": "apiservices",
    "apps": "controllerrevisions daemonsets deployments replicasets statefulsets",
    "autoscaling": "horizontalpodautoscalers",
    "batch": "cronjobs jobs",
    "certificates.k8s.io": "certificatesigningrequests",
    "discovery.k8s.io": "endpointslices",
    "flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
    "networking.k8s.io": "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    "node.k8s.io": "runtimeclasses",
    "resource.k8s.io": "deviceclasses resourceclaims resourceclaimtemplates resourceslices",
    "scheduling.k8s.io": "priorityclasses",
    "storage.k8s.io": "csidrivers csinodes csistoragecapacities storageclasses volumeattributesclasses",
}

# Each request would add to these, and to some of them many times.
_UNMEASURED = (
    "apiserver_admission_controller_admission_duration_seconds",
    "apiserver_admission_step_admission_duration_seconds",
    "apiserver_admission_step_admission_duration_seconds_summary",
    "apiserver_request_duration_seconds",
    "apiserver_request_filter_duration_seconds",
    "apiserver_request_sli_duration_seconds",
    "apiserver_request_total",
    "apiserver_response_sizes",
    "etcd_request_duration_seconds",
)


class LeanControlPlane(AuditedControlPlane):
    """One test at a time uses it, so it has no requests to queue fairly. Nobody reads its metrics."""

    etcd_tick_ms = 200

    def _api_server_command(self):
        kinds = (
            f"{kind}.{group}".rstrip(".") for group, names in _UNCACHED.items() for kind in names.split()
        )
        return [
            *super()._api_server_command(),
            "--enable-priority-and-fairness=false",
            "--etcd-count-metric-poll-period=0",
            "--etcd-db-metric-poll-interval=0",
            "--disabled-metrics=" + ",".join(_UNMEASURED),
            "--watch-cache-sizes=" + ",".join(f"{each}#0" for each in kinds),
        ]
