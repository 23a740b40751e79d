package rollout

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model/fleet"
)

// What a ScaledObject names if it is not told. The second is the service that the Prometheus operator makes.
const (
	DefaultTarget     = "llm-server"
	DefaultPrometheus = "http://prometheus-operated.monitoring.svc:9090"
)

// Scaled is what a ScaledObject acts on.
type Scaled struct {
	// Target is the name of a Deployment, and Prometheus an address inside its cluster.
	Target, Prometheus string
}

// objectName leaves room for the "keda-hpa-" that KEDA puts before it, within 63 characters.
var objectName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,52}[a-z0-9])?$`)

// Check reports what Kubernetes or KEDA would refuse, and a secret that would be stored.
func (s Scaled) Check() error {
	address, err := url.Parse(s.Prometheus)
	switch {
	case !objectName.MatchString(s.Target):
		return fmt.Errorf("--target %s: a name has up to 54 lower-case letters, digits, dots and dashes",
			units.Quote(s.Target))
	case err != nil || address.Host == "" || !strings.HasPrefix(address.Scheme, "http"):
		return errors.New("--prometheus: give a URL, such as " + DefaultPrometheus)
	case address.User != nil || address.RawQuery != "" || address.Fragment != "":
		return errors.New("--prometheus: leave out credentials and parameters, as the file would hold them. " +
			"KEDA takes those from a TriggerAuthentication")
	}
	return nil
}

type fields = map[string]any

// Object is a KEDA ScaledObject for the autoscaler of a sizing. Matched says that its query chooses one fleet.
func (s Scaled) Object(sizing *fleet.Sizing, matched bool) []byte {
	a := sizing.Autoscaler
	fixed := sizing.Options[a.Option].Replicas
	text, _ := yaml.Marshal(fields{
		"apiVersion": "keda.sh/v1alpha1",
		"kind":       "ScaledObject",
		"metadata":   fields{"name": s.Target},
		"spec": fields{
			"scaleTargetRef":  fields{"name": s.Target},
			"minReplicaCount": a.MinReplicas,
			"maxReplicaCount": a.MaxReplicas,
			// KEDA would otherwise read missing metrics as no load, and scale down.
			"fallback": fields{"failureThreshold": 3, "replicas": fixed},
			"triggers": []fields{{"type": "prometheus", "metricType": "AverageValue", "metadata": fields{
				"serverAddress": s.Prometheus, "query": a.Query, "threshold": number(a.Threshold),
				"ignoreNullValues": "false",
			}}},
			"advanced": fields{"horizontalPodAutoscalerConfig": fields{"behavior": fields{
				"scaleDown": fields{"stabilizationWindowSeconds": int(a.ScaleDownWindowS)},
			}}},
		},
	})
	return append([]byte(s.header(a, matched)), text...)
}

func (s Scaled) header(a *fleet.Autoscaler, matched bool) (comments string) {
	say := func(applies bool, format string, args ...any) {
		if applies {
			comments += "# " + fmt.Sprintf(format, args...) + "\n"
		}
	}
	say(!a.Recommended, "A fixed fleet is the better choice here, so this saves little or nothing.")
	say(true, "It is tuned for pods that are ready after %s s, and are scraped every 15 s.", number(a.StartupS))
	say(true, "Give them a terminationGracePeriodSeconds of at least %s, so that replies can end.", number(a.GraceS))
	say(!matched,
		"The query adds up every server that Prometheus scrapes. If there are others, make it again with --match.")
	say(s.Target == DefaultTarget, "Put in the name of your Deployment, or give --target.")
	say(s.Prometheus == DefaultPrometheus, "Check serverAddress, or give --prometheus.")
	return comments
}
