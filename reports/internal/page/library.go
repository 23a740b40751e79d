package page

import (
	"crypto/sha512"
	"embed"
	"encoding/base64"
)

// The pinned ECharts. echarts.mk reads both constants from this file.
const (
	echartsVersion   = "6.0.0"
	echartsIntegrity = "sha384-F07Cpw5v8spSU0H113F33m2NQQ/o6GqPTnTjf45ssG4Q6q58ZwhxBiQtIaqvnSpR"

	echartsURL  = "https://cdn.jsdelivr.net/npm/echarts@" + echartsVersion + "/dist/echarts.min.js"
	echartsFile = "assets/echarts-" + echartsVersion + ".min.js"
)

var (
	//go:embed assets/page.html
	pageTemplate string
	//go:embed assets/report.css
	styleSheet string
	//go:embed assets/charts.js
	chartsScript string
	//go:embed assets/page.js
	pageScript string
	//go:embed assets/whatif.js
	whatIfScript string
	//go:embed assets/whatif-views.js
	whatIfViewsScript string

	// scripts also holds ECharts if `make echarts` has run. A pattern must match at least one file.
	//
	//go:embed assets/*.js
	scripts embed.FS
)

// embeddedECharts returns the pinned ECharts, or nil when this build has none and pages must link it.
func embeddedECharts() []byte {
	script, err := scripts.ReadFile(echartsFile)
	if err != nil || integrity(script) != echartsIntegrity {
		return nil
	}
	return script
}

// integrity is the hash by which a browser checks a script.
func integrity(script []byte) string {
	sum := sha512.Sum384(script)
	return "sha384-" + base64.StdEncoding.EncodeToString(sum[:])
}
