package page

import (
	"cmp"
	"fmt"
	"math"

	"github.com/spillway-llm/spillway/internal/units"
	"github.com/spillway-llm/spillway/model"
	"github.com/spillway-llm/spillway/reports/internal/text"
)

const unpriced = "For the money, set price_per_gpu_hour."

// bill is what a fleet takes. It has no GPUs if it is unknown, and costs nothing if it has no price.
type bill struct {
	gpus    int
	perHour float64
}

func billOf(d *model.Deployment) bill {
	if d == nil {
		return bill{}
	}
	return bill{d.GPUs(), d.CostPerHour()}
}

func billFor(gpus int, perHour *float64) bill { return bill{gpus, *cmp.Or(perHour, new(0.0))} }

func (b bill) String() string {
	if b.perHour == 0 {
		return text.CountOf(b.gpus, "GPU")
	}
	return fmt.Sprintf("%s at %s an hour, or %s a month",
		text.CountOf(b.gpus, "GPU"), units.Money(b.perHour), units.Money(units.HoursInMonth*b.perHour))
}

// stated says what the fleet is, with nothing to compare it with.
func (b bill) stated(opening string) []string {
	if b.gpus == 0 {
		return []string{"Unknown: give --deployment, with price_per_gpu_hour."}
	}
	return []string{opening + b.String() + ".", b.hint()}
}

func (b bill) hint() string {
	if b.perHour == 0 {
		return unpriced
	}
	return ""
}

// against says what the fleet takes, beside the present one.
func (b bill) against(now bill) []string {
	switch {
	case now.gpus == 0 || b.gpus == 0:
		return b.stated("")
	case b == now:
		return b.stated("No further GPUs: it stays at ")
	}
	var changes []string
	if more := b.gpus - now.gpus; more != 0 {
		changes = append(changes, text.CountOf(max(more, -more), "GPU")+moreIf(more > 0, " fewer"))
	}
	if more := units.HoursInMonth * (b.perHour - now.perHour); more != 0 && b.perHour > 0 && now.perHour > 0 {
		changes = append(changes, units.Money(math.Abs(more))+" a month"+moreIf(more > 0, " less"))
	}
	if len(changes) == 0 {
		return b.stated("")
	}
	return []string{fmt.Sprintf("%s. That is %s than now.", b, text.List(changes)), b.hint()}
}

func moreIf(more bool, otherwise string) string {
	if more {
		return " more"
	}
	return otherwise
}
