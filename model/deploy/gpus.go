package deploy

import "cmp"

// side is the shape of a pool of servers: those that prefill, or in PD mode those
// that decode. A zero tp is unknown, and counts as 1.
type side struct {
	replicas, tp, pp, dp int
	dpAttention          bool
}

func (d *Deployment) prefillSide() side {
	return side{replicas: max(d.Replicas, 1), tp: d.TP, pp: max(d.PP, 1), dp: max(d.DP, 1), dpAttention: d.DPAttention}
}

// decodeSide is like the prefill side where it has no keys of its own. Outside PD mode
// it has no replicas.
func (d *Deployment) decodeSide() side {
	if d.Mode != PD {
		return side{}
	}
	s, own := d.prefillSide(), &d.Decode
	s.replicas, s.tp, s.dp = cmp.Or(own.Replicas, s.replicas), cmp.Or(own.TP, s.tp), cmp.Or(own.DP, s.dp)
	s.dpAttention = orDefault(d, "decode.dp_attention", own.DPAttention, s.dpAttention)
	return s
}

func (s side) ranks() int { return s.replicas * s.dp }

func (s side) splitsEvenly() bool { return !s.dpAttention || s.tp%s.dp == 0 }

// attentionRanks is the number of ranks among which a server's slots are divided.
func (s side) attentionRanks() int {
	if s.dpAttention {
		return s.dp
	}
	return 1
}

func (s side) serverGPUs() int {
	if s.dpAttention {
		return max(s.tp, s.dp) * s.pp
	}
	return max(s.tp, 1) * s.dp * s.pp
}

// resize sets the replicas, unless given 0, and returns the ranks that this starts.
func (s *side) resize(replicas int) int {
	before := s.ranks()
	s.replicas = cmp.Or(replicas, s.replicas)
	return max(s.ranks()-before, 0)
}

// Ranks counts the DP ranks that prefill, over all replicas. Each has its own
// queue and cache.
func (d *Deployment) Ranks() int { return d.prefillSide().ranks() }

// ServerGPUs counts the GPUs of one server; in PD mode, of one prefill server.
func (d *Deployment) ServerGPUs() int { return d.prefillSide().serverGPUs() }

// GPUs counts the GPUs of the whole fleet; with Scaling, when it is largest.
func (d *Deployment) GPUs() int {
	prefill, decode := d.prefillSide(), d.decodeSide()
	count := func() int { return prefill.replicas*prefill.serverGPUs() + decode.replicas*decode.serverGPUs() }
	most := count()
	for _, step := range d.Scaling {
		prefill.resize(step.Replicas)
		decode.resize(step.DecodeReplicas)
		most = max(most, count())
	}
	return most + d.tenantReplicas()*prefill.serverGPUs()
}

func (d *Deployment) tenantReplicas() (replicas int) {
	for _, tenant := range d.Tenants {
		replicas += tenant.Replicas
	}
	return replicas
}

// MostReplicas is the largest number of them that either side of d may have.
func (d *Deployment) MostReplicas() int { return maxRanks / max(1, d.DP, d.Decode.DP) }

// CostPerHour is that of the whole fleet, or 0 if it has no price.
func (d *Deployment) CostPerHour() float64 { return float64(d.GPUs()) * d.PricePerGPUHour }
