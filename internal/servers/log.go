package servers

// Log holds the words by which lines of an engine's log are known. An engine has only
// some of these lines, and none if we do not read its log. A log seldom names its
// release before they are needed, so the words are those of all releases.
type Log struct {
	// These are regular expressions for what precedes a line's message. Each captures one number.
	DPRank   string `yaml:"dp_rank"`
	TPRank   string `yaml:"tp_rank"`
	PPRank   string `yaml:"pp_rank"`
	Process  string `yaml:"process"`
	AllRanks string `yaml:"all_ranks"` // how many DP ranks the line adds up

	// Arguments open a start-up, and precede the pairs that ReadPairs takes. MoreArguments precede further ones.
	Arguments     []string `yaml:"arguments"`
	MoreArguments []string `yaml:"more_arguments"`
	// Statements gives the pair that each of some sentences stands for.
	Statements map[string]string `yaml:"statements"`
	Version    string            `yaml:"version"` // precedes it, on a line of MoreArguments
	// Node and Nodes are the arguments that place one machine in a server of several.
	Node  string `yaml:"node"`
	Nodes string `yaml:"nodes"`
	// Steps is the number that a DecodeSteps line covers, unless the argument StepsField says otherwise.
	Steps      int    `yaml:"steps"`
	StepsField string `yaml:"steps_field"`

	Sizes    string `yaml:"sizes"`    // starts the pairs that are in force on a rank
	Capacity string `yaml:"capacity"` // precedes the tokens of the GPU's pool
	// Longest precedes the longest context, and LongestFit how many of those the pool holds.
	Longest    string `yaml:"longest"`
	LongestFit string `yaml:"longest_fit"`

	Pools         []string `yaml:"pools"`       // mark a line for one of the GPU's KV pools
	PoolTokens    string   `yaml:"pool_tokens"` // on that line, as are the sizes that add up to its GiB
	PoolGiB       []string `yaml:"pool_gib"`
	WindowPool    []string `yaml:"window_pool"` // say that sliding-window layers have a pool of their own
	StatePool     string   `yaml:"state_pool"`  // marks the pool of Mamba or linear-attention states
	StateGiB      []string `yaml:"state_gib"`
	BytesPerToken string   `yaml:"bytes_per_token"`
	HostPool      string   `yaml:"host_pool"` // precedes its tokens

	PrefillPass string `yaml:"prefill_pass"` // marks a line for one pass
	DecodeSteps string `yaml:"decode_steps"` // marks a line for the steps since the last such line
	Summary     string `yaml:"summary"`      // is the first field of a line for all the work since the last
	// Figures says what each field of those three lines shows, in the words of the log's reader.
	Figures map[string]string `yaml:"figures"`
	// PromptRateCountsHits says that a Summary's prompt tokens include those found in the cache.
	PromptRateCountsHits bool   `yaml:"prompt_rate_counts_hits"`
	AcceptLength         string `yaml:"accept_length"` // precedes it, on a line that follows a Summary

	Retractions   string   `yaml:"retractions"` // precedes their number
	TransferError string   `yaml:"transfer_error"`
	Aborted       string   `yaml:"aborted"` // on a TransferError line whose client had gone
	Echoes        []string `yaml:"echoes"`  // mark lines that quote a request, and so may hold anything
}
