package logfit

import (
	"math"

	"github.com/spillway-llm/spillway/internal/servers"
	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/internal/warn"
	"github.com/spillway-llm/spillway/model/deploy"
	"github.com/spillway-llm/spillway/model/internal/fit/estimate"
)

// withTokenSize returns a copy of known with the bytes of a token as the log shows them.
// Where a model gives the same they are left to it, since its figure follows a change of tp.
func (f *Logs) withTokenSize(known *deploy.Deployment, decoder []servers.Settings) *deploy.Deployment {
	d, logged := known.Clone(), f.log.Main.TokenSize
	if d.KV.BytesPerToken > 0 || d.Given("kv.bytes_per_token") {
		return d
	}
	trial := estimate.NewDraft()
	trial.Settle(known, f.log.Main.Settings, decoder...)
	byModel, err := trial.Deployment.KVSize()
	modelled := err == nil

	switch {
	case logged.Stated > 0:
		d.KV.BytesPerToken = logged.Stated
		if trial.Deployment.Model == "" {
			d.Model = "deepseek-v4-flash"
			f.Note("The pools are DeepSeek-V4's, so model is %s for its cache flags. "+
				"The bytes per token are the log's own.", d.Model)
		}
	case logged.KV > 0:
		bytes := f.hostBytes(estimate.Profile(trial.Deployment), byModel)
		if modelled && (near(bytes, byModel.Bytes) || near(bytes, byModel.Bytes+byModel.ExtraBytes)) {
			break
		}
		d.KV.BytesPerToken = bytes
		if modelled {
			f.Note("The logged pools take %s bytes a token, and not the %s of the model's usual layout. "+
				"The log's were taken.", units.Count(int64(bytes)), units.Count(int64(byModel.Bytes)))
		}
	case logged.Doubtful && !modelled:
		f.Warn(warn.NoTokenSize, "the logged pools are too small, incomplete or of several servers, "+
			"so they do not give the bytes of a token: for cache advice set model, or kv.bytes_per_token")
	}
	return d
}

// hostBytes is what a token takes of the host tier's stated size. Newer releases share that
// size among the pools as the GPU's memory is shared, and older ones give it to each.
func (f *Logs) hostBytes(release *servers.Profile, byModel deploy.KVSize) float64 {
	logged := f.log.Main.TokenSize
	switch {
	case logged.State == 0:
	case !release.KV.StatePoolOnTop:
		f.Note("A token takes %s bytes of KV and %s of the pool for Mamba states. A host cache holds both.",
			units.Count(int64(logged.KV)), units.Count(int64(logged.State)))
		return logged.KV + logged.State
	case byModel.ExtraBytes == 0:
		f.Warn(warn.SettingNotSimulated, "on this release the Mamba states take the host cache's size a second time, "+
			"which predictions leave out: set model, so that advice leaves room for them")
	}
	return logged.KV
}

// near allows for the two decimals of a logged size, and a pool's spare page.
func near(a, b float64) bool { return math.Abs(a-b) <= 0.02*b }
