"""Breaks of the readers of schedulers' formats."""

from breaks import Break

_SACCT = "importers/formats/sacct/"
_KUBERNETES = "importers/formats/kubernetes/"
_GPU_SHARES = "importers/pod_resources/gpu_shares.py"

# fmt: off
BREAKS = [
    Break("sacct: a final state with no end holds nothing", _SACCT + "allocations.py",
          "timeline.last_sign if end_is_unknown else None",
          "timeline.last_sign if not timeline.ended else None", tests=("slurm_forms",)),
    Break("sacct: a revoked sibling waits", _SACCT + "allocations.py",
          'if state == "revoked":', 'if state == "never":', tests=("slurm_forms",)),
    Break("sacct: NCPUS hides the GPUs of ReqTRES", _SACCT + "tres.py",
          "amounts |= _older_counts(", "amounts = _older_counts(", tests=("slurm_forms",)),
    Break("sacct: the flag bit is memory", _SACCT + "tres.py",
          "per_cpu = memory - flag", "per_cpu = memory", tests=("slurm_forms",)),
    Break("sacct: a bar in a name moves the user", _SACCT + "regrouping.py",
          "[_USUAL_SHAPES, _SHAPES] if is_ambiguous", "[_SHAPES] if is_ambiguous",
          tests=("slurm_forms",)),
    Break("Kubernetes: a share of several cards counts one", _GPU_SHARES,
          "GpuShare({GPU: cards * part})", "GpuShare({GPU: part})", tests=("kubernetes",)),
    Break("Kubernetes: HAMi's share is a whole card", _GPU_SHARES,
          "cards * min(percent / 100, _ONE_CARD)", "cards", tests=("kubernetes",)),
    Break("Kubernetes: KAI's reservation pod is billed", _KUBERNETES + "claims.py",
          "if pod.is_reservation:", "if False:", tests=("kubernetes",)),
    Break("Kubernetes: a static pod queues", _KUBERNETES + "pods.py",
          'if _is_static(pod["metadata"]):', "if False:", tests=("kubernetes",)),
    Break("Kubernetes: a wiped pod's end is reported", _KUBERNETES + "pods.py",
          "some_are_missing or None in finishes", "None in finishes", tests=("kubernetes",)),
    Break("Kubernetes: Kueue's counter may end a hold before it was seen",
          _KUBERNETES + "history.py",
          "counted is not None and counted >= sighting", "counted is not None", tests=("kueue",)),
    Break("Kubernetes: a cleared counter is believed", _KUBERNETES + "history.py",
          "following.counter > hold.counter and not following.cleared",
          "following.counter > hold.counter", tests=("kueue",)),
    Break("Kubernetes: Kueue's quota replaces the request", _KUBERNETES + "workloads.py",
          "quota_per_pod | demand.amounts", "quota_per_pod or demand.amounts", tests=("kueue",)),
    Break("Kubernetes: every finished pod is a reclaimed one", _KUBERNETES + "pod_fates.py",
          "reversed(lives[-places:])", "reversed(lives)", tests=("kueue",)),
    Break("Ray: a Ray task outlives its node", "importers/formats/ray/lives.py",
          "end = max(died, task.start)", "end = task.seen", tests=("ray_and_flyte",)),
    Break("Flyte: a clustered task has one replica", "importers/formats/flyte/resources.py",
          'template["custom"]["replicas"].whole_number() or 1', "1", tests=("ray_and_flyte",)),
]
# fmt: on
