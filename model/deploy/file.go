package deploy

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spillway-llm/spillway/internal/config"
)

// Load reads a deployment file and applies KEY=VALUE overrides, as With does. An empty
// path stands for an empty file.
func Load(path string, sets ...string) (*Deployment, error) {
	d := &Deployment{dir: filepath.Dir(path)}
	if path == "" {
		d.settleOverlap()
		return d.With(sets...)
	}
	data, err := config.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if d.given, err = config.Decode(path, data, sets, d); err != nil {
		return nil, err
	}
	if len(d.given) == 0 {
		return nil, fmt.Errorf("%s: the deployment has no keys: give at least prefill.tokens_per_s", path)
	}
	d.settleOverlap()
	// A file that is only valid with its overrides describes no server to estimate from.
	file := &Deployment{dir: d.dir}
	if _, invalid := config.Decode(path, data, nil, file); invalid == nil {
		err = d.estimateFrom(file, keysOf(sets))
	}
	return d, err
}

// keysOf says of each key that the overrides name whether they give it a value.
func keysOf(sets []string) map[string]bool {
	keys := make(map[string]bool, len(sets))
	for _, set := range sets {
		key, value, _ := strings.Cut(set, "=")
		keys[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value) != "null"
	}
	return keys
}

// With returns a copy of d with KEY=VALUE overrides applied. If they replace the gpu or a tp that d states, the
// costs and the KV pool that they do not give are estimated, and the error may wrap [ErrDoesNotFit].
func (d *Deployment) With(sets ...string) (*Deployment, error) {
	c := d.Clone()
	if err := config.Apply(c, sets); err != nil {
		return nil, err
	}
	c.given = make(map[string]bool, len(d.given)+len(sets))
	maps.Copy(c.given, d.given)
	stated := keysOf(sets)
	maps.Copy(c.given, stated)
	cleared := c.Overlap != d.Overlap || c.Given("overlap") != d.Given("overlap")
	if cleared || c.profile() != d.profile() {
		c.settleOverlap()
	}
	return c, c.estimateFrom(d, stated)
}

// Clone returns a copy of d that may be changed.
func (d *Deployment) Clone() *Deployment {
	c := *d
	c.Scaling, c.NotSimulated = slices.Clone(d.Scaling), slices.Clone(d.NotSimulated)
	c.Tenants = slices.Clone(d.Tenants)
	if share := d.KV.OutputReserve; share != nil {
		c.KV.OutputReserve = new(*share)
	}
	return &c
}

// MarshalJSON writes d with the keys of its file.
func (d *Deployment) MarshalJSON() ([]byte, error) { return config.JSON(d, d.statedZeros()...), nil }

// YAML writes d as a file that is to be saved at path, which a relative model
// path is made to start from.
func (d *Deployment) YAML(path string) []byte {
	c := d.Clone()
	c.Model = d.modelFrom(filepath.Dir(path))
	return config.YAML(c, d.statedZeros()...)
}

// modelFrom spells Model for a file in another folder.
func (d *Deployment) modelFrom(dir string) string {
	if d.Model == "" || filepath.IsAbs(d.Model) {
		return d.Model
	}
	from, fromErr := filepath.Abs(dir)
	to, toErr := filepath.Abs(filepath.Join(d.dir, d.Model))
	if _, err := os.Stat(to); errors.Join(err, fromErr, toErr) != nil {
		return d.Model // a preset
	}
	if relative, err := filepath.Rel(from, to); err == nil {
		return relative
	}
	return to
}
