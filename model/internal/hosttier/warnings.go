package hosttier

import (
	"fmt"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/record"
)

// ownProcessesGB is a rough allowance for the RAM of a server's tokenizer and schedulers.
const ownProcessesGB = 10

// Warnings says what a new tier of so many steps needs, and what is not known of it.
func (t Tier) Warnings(steps int) (w []record.Warning) {
	host, hostGB := t.d.Host, t.HostGB(t.Tokens(steps))
	add := func(code warn.Code, format string, args ...any) { w = append(w, code.Newf(format, args...)) }
	if t.d.HiCache.LoadTokensPerS == 0 {
		add(warn.LoadRateUnknown, "hicache.load_tokens_per_s is not set, so hits from the host cost nothing here: "+
			"fit again once the cache is on")
	}
	if folder := t.Rules.SharedMemory; folder != "" {
		add(warn.SharedMemory,
			"%s keeps the host tier in %s, which needs %s free on each server. A container has 64 MB there unless "+
				"it is given more: use Docker's --shm-size, or in Kubernetes an emptyDir with medium: Memory",
			t.engine.Title, folder, units.GB(hostGB))
	}
	hasReserve := host.ReserveGB > t.KeptFreeGB()
	left := host.MemoryGB - hostGB - t.KeptFreeGB()
	switch {
	case t.BytesPerToken() == 0:
		add(warn.ModelUnknown, "the cache was not checked against the host's memory: "+
			"set model (a preset or a config.json) or kv.bytes_per_token, and host.memory_gb")
	case host.MemoryGB == 0:
		add(warn.MemoryUnknown, "host.memory_gb is not set, so nothing bounds the cache: each server needs %s free "+
			"for it, on the NUMA nodes that it is bound to%s", units.GB(hostGB), t.beyondKeptFree())
	case !hasReserve && left < ownProcessesGB:
		add(warn.NoReserve, "the cache leaves %s of host.memory_gb for the server's own processes%s. "+
			"If they take more, it does not start: set host.reserve_gb to cover it all",
			units.GB(max(left, 0)), t.beyondKeptFree())
	}
	return w
}

func (t Tier) beyondKeptFree() string {
	if t.KeptFreeGB() == 0 {
		return ""
	}
	return fmt.Sprintf(", beyond the %s that %s keeps free", units.GB(t.KeptFreeGB()), t.engine.Title)
}
