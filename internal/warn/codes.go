package warn

// Scripts rely on these codes: add to them, and rename none. docs/warnings.md
// gives the meaning of each, and a test holds the two lists together.

// Runs.
const (
	Incomplete        Code = "incomplete"
	Simulated         Code = "simulated"
	ShardStartsDiffer Code = "shard_starts_differ"
	ShardText         Code = "shard_text"
)

// Load tests.
const (
	SeveralModels         Code = "several_models"
	UnhealthyWorkers      Code = "unhealthy_workers"
	WorkerUnreachable     Code = "worker_unreachable"
	PreflightFailed       Code = "preflight_failed"
	FieldDropped          Code = "field_dropped"
	ContextLimit          Code = "context_limit"
	QueueLimitNotEnforced Code = "queue_limit_not_enforced"
	PriorityIgnored       Code = "priority_ignored"
	PriorityUnverified    Code = "priority_unverified"
	ExactLengths          Code = "exact_lengths"
	ShortBudget           Code = "short_budget"
	ClientBehind          Code = "client_behind"
	SlowSend              Code = "slow_send"
	ClientResources       Code = "client_resources"
	Outage                Code = "outage"
	FailedBadRequest      Code = "failed_bad_request"
	FailedServerError     Code = "failed_server_error"
	FailedBadStream       Code = "failed_bad_stream"
	FailedStalled         Code = "failed_stalled"
	FailedRunaway         Code = "failed_runaway"
	FailedKVTransfer      Code = "failed_kv_transfer"
	NoUsage               Code = "no_usage"
	PromptLength          Code = "prompt_length"
	OutputLength          Code = "output_length"
	BufferedStream        Code = "buffered_stream"
	HiddenReasoning       Code = "hidden_reasoning"
	NoAnswer              Code = "no_answer"
	MalformedReplies      Code = "malformed_replies"
	CacheNotReported      Code = "cache_not_reported"
	CacheAboveIntended    Code = "cache_above_intended"
	CacheBelowIntended    Code = "cache_below_intended"
	ScrapeFailed          Code = "scrape_failed"
)

// Imports.
const (
	NoSendTimes        Code = "no_send_times"
	SendTimesInferred  Code = "send_times_inferred"
	NoEndTimes         Code = "no_end_times"
	DurationDiffers    Code = "duration_differs"
	LooksClosedLoop    Code = "looks_closed_loop"
	LoopHasGaps        Code = "loop_has_gaps"
	ConcurrencyDiffers Code = "concurrency_differs"
	SentLate           Code = "sent_late"
	EmptyReplies       Code = "empty_replies"
	LengthsAssumed     Code = "lengths_assumed"
	SharedPrefix       Code = "shared_prefix"
	SeveralBenchmarks  Code = "several_benchmarks"
)

// Totals.
const (
	RequestsLeftOut Code = "requests_left_out"
	WarmupLeftOut   Code = "warmup_left_out"
	SpreadAssumed   Code = "spread_assumed"
	PromptsRepeat   Code = "prompts_repeat"
)

// Fits.
const (
	PoorFit          Code = "poor_fit"
	CheckMissed      Code = "check_missed"
	RunSkipped       Code = "run_skipped"
	PredictedRun     Code = "predicted_run"
	DifferentServers Code = "different_servers"
	DifferentLimits  Code = "different_limits"
	UnclearLimit     Code = "unclear_limit"
	HiddenPrefix     Code = "hidden_prefix"
	UnpinnedCost     Code = "unpinned_cost"
	ImpossibleRate   Code = "impossible_rate"
	FewRequests      Code = "few_requests"
	EngineUnknown    Code = "engine_unknown"
	ChunkGuessed     Code = "chunk_guessed"
	NoRejections     Code = "no_rejections"
	OnePromptLength  Code = "one_prompt_length"
	NoDecode         Code = "no_decode"
	NoConcurrency    Code = "no_concurrency"
	NoCacheHits      Code = "no_cache_hits"
	HitsNotReported  Code = "hits_not_reported"
	NoEvictions      Code = "no_evictions"
)

// Observations of production.
const (
	CallsLeftOut        Code = "calls_left_out"
	NoMetrics           Code = "no_metrics"
	NoTTFT              Code = "no_ttft"
	CoarseTimes         Code = "coarse_times"
	HistoryBroken       Code = "history_broken"
	MixedDeployments    Code = "mixed_deployments"
	ReplicasAssumed     Code = "replicas_assumed"
	ReplicasVaried      Code = "replicas_varied"
	RejectionsEstimated Code = "rejections_estimated"
	RetriesUnknown      Code = "retries_unknown"
	LengthsDrawn        Code = "lengths_drawn"
	ReuseUnknown        Code = "reuse_unknown"
	QuietServer         Code = "quiet_server"
	ServerChanged       Code = "server_changed"
	TrafficChanged      Code = "traffic_changed"
)

// Scheduler logs.
const (
	LogOnly        Code = "log_only"
	DamagedLines   Code = "damaged_lines"
	NoServerArgs   Code = "no_server_args"
	NoPoolSize     Code = "no_pool_size"
	FewBatches     Code = "few_batches"
	BatchesNotFull Code = "batches_not_full"
	ClocksDisagree Code = "clocks_disagree"
	NotChunked     Code = "not_chunked"
	NotModelled    Code = "not_modelled"
	DPLockstep     Code = "dp_lockstep"
	OneSideLogged  Code = "one_side_logged"
	OtherPoolFull  Code = "other_pool_full"
	NoTokenSize    Code = "no_token_size"
	AveragesOnly   Code = "averages_only"
)

// Predictions.
const (
	SettingNotSimulated Code = "setting_not_simulated"
	LimitIgnored        Code = "limit_ignored"
	NoPrefillRate       Code = "no_prefill_rate"
	PromptTooLong       Code = "prompt_too_long"
	Extrapolated        Code = "extrapolated"
	FewReplications     Code = "few_replications"
	NoPrediction        Code = "no_prediction"
	NoAdvice            Code = "no_advice"
)

// Plans, sweeps and curves.
const (
	NoTTFTTarget        Code = "no_ttft_target"
	CostUnknown         Code = "cost_unknown"
	ReplayMisses        Code = "replay_misses"
	CostsNotScaled      Code = "costs_not_scaled"
	EstimatedHardware   Code = "estimated_hardware"
	ModelDoesNotFit     Code = "model_does_not_fit"
	TransferAssumed     Code = "transfer_assumed"
	PriceAssumed        Code = "price_assumed"
	PeakMissed          Code = "peak_missed"
	TargetUnreachable   Code = "target_unreachable"
	TargetUnmeasured    Code = "target_unmeasured"
	Marginal            Code = "marginal"
	RejectionsUnbounded Code = "rejections_unbounded"
	LengthsVary         Code = "lengths_vary"
	CapAdmitsBurst      Code = "cap_admits_burst"
	RouterTokenBucket   Code = "router_token_bucket"
	RouterRetries       Code = "router_retries"
	DeviceTokensUnknown Code = "device_tokens_unknown"
	LoadRateUnknown     Code = "load_rate_unknown"
	ModelUnknown        Code = "model_unknown"
	MemoryUnknown       Code = "memory_unknown"
	NoReserve           Code = "no_reserve"
	SharedMemory        Code = "shared_memory"
	NoPrefixIdentity    Code = "no_prefix_identity"
)

// Findings on the present settings.
const (
	NoLimit             Code = "no_limit"
	LimitTooHigh        Code = "limit_too_high"
	LimitTooLow         Code = "limit_too_low"
	TokenLimitTooHigh   Code = "token_limit_too_high"
	PDWaitingTimeout    Code = "pd_waiting_timeout"
	RoutingIgnoresCache Code = "routing_ignores_cache"
	RouterRefills       Code = "router_refills"
	RouterQueue         Code = "router_queue"
	RouterCapBinds      Code = "router_cap_binds"
	HiCacheSizeRefused  Code = "hicache_size_refused"
	HiCacheDoesNotFit   Code = "hicache_does_not_fit"
	HiCacheBelowGPUPool Code = "hicache_below_gpu_pool"
	HiCacheUseless      Code = "hicache_useless"
	HiCacheTooSmall     Code = "hicache_too_small"
	HiCacheTooLarge     Code = "hicache_too_large"
)

// Gates.
const (
	NearLimit          Code = "near_limit"
	WithinNoise        Code = "within_noise"
	OddBaseline        Code = "odd_baseline"
	StreamNotCompared  Code = "stream_not_compared"
	PrefillNotCompared Code = "prefill_not_compared"
	WorkloadUnverified Code = "workload_unverified"
	DifferentScenarios Code = "different_scenarios"
	DifferentKind      Code = "different_kind"
	DifferentModel     Code = "different_model"
	DifferentAPI       Code = "different_api"
)
