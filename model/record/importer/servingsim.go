package importer

import (
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/servers/stored"
	"github.com/spillway-llm/spillway/internal/textfile"
	"github.com/spillway-llm/spillway/model/record"
)

// llmServingSim is requests.jsonl, with times that were taken inside the engine.
var llmServingSim = format{
	tool:  "LLMServingSim",
	marks: [][]string{{"queued_ts", "input_toks"}},
	read:  readLLMServingSim,
}

func readLLMServingSim(s *source, root value) {
	b := s.only("llmservingsim")
	if b.Len() == 0 {
		b.Server = servingSimServer(filepath.Join(filepath.Dir(s.problems.Path), "meta.json"))
	}
	// Its arrival_time is on another clock than the rest, so a request starts when it was queued.
	queued := root.get("queued_ts").required().moment(time.Second)
	r := record.Request{
		Scheduled:    queued,
		Sent:         queued,
		TTFT:         root.get("first_token_ts").since(queued, time.Second),
		E2E:          root.get("last_token_ts").since(queued, time.Second),
		PromptTokens: root.get("input_toks").count(),
		OutputTokens: root.get("output_toks").required().count(),
		CachedTokens: -1,
	}
	succeed(&r)
	s.add(b, r)
}

// servingSimServer reads the settings saved beside the requests, if they are
// there. The file names its engine in the key of the release, as in vllm_version.
func servingSimServer(path string) record.Server {
	data, err := textfile.ReadFile(path)
	if err != nil {
		return record.Server{}
	}
	meta := gjson.ParseBytes(data)
	arguments := map[string]string{}
	for name, argument := range meta.Get("engine_kwargs").Map() {
		arguments[name] = argument.String()
	}
	for _, engine := range servers.Names(servers.KindEngine) {
		if release := meta.Get(gjson.Escape(engine + "_version")); release.Exists() {
			settings := servers.Engine(engine, release.Str).ReadPairs(arguments)
			settings.Version = release.Str
			return stored.Server(settings)
		}
	}
	return record.Server{}
}
