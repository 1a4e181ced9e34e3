package hunt

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/stress"
)

// firstRecipe has the fields in which a recipe of the first release differs. It has a
// target or a delay, for the whole run, where a recipe now has orders for single tests.
type firstRecipe struct {
	Part   string `json:"part"`
	Target struct {
		Path string `json:"path"`
	} `json:"target"`
	Delay struct {
		Kind   string        `json:"kind"`
		Length time.Duration `json:"length"`
		Scopes []fault.Scope `json:"scopes"`
		Spared []string      `json:"spared"`
	} `json:"delay"`
	// Inside says that the delay that mattered came during the failing test itself.
	Inside bool `json:"inside"`
}

// recipeOf reads a finding's recipe, whichever release stored it.
func recipeOf(report *stress.Report, f stress.Finding) (recipe, error) {
	var r recipe
	var first firstRecipe
	err := errors.Join(json.Unmarshal(f.Recipe, &r), json.Unmarshal(f.Recipe, &first))
	if first.Part != "" {
		r.Flags = []string{first.Part}
	}
	if first.Target.Path != "" {
		r.Path = first.Target.Path
	}
	if delay := first.Delay; delay.Length > 0 {
		order := fault.Order{Hold: delay.Kind, Stall: delay.Length, Only: delay.Scopes, Inherits: true, Unstepped: true, Patient: true}
		r.Orders = map[string]fault.Order{r.Test: order}
		for _, test := range report.Tests {
			if !first.Inside && test.Package == f.Package && !slices.Contains(delay.Spared, test.Name) {
				r.Orders[test.Name] = order
			}
		}
	}
	if err != nil || r.Path == "" && r.Orders[r.Test].Stall <= 0 && r.Polluter == "" && !r.Unaided || r.Repeat < 0 {
		return r, fmt.Errorf("the report is damaged: finding %s has no recipe; hunt again", f.ID)
	}
	return r, nil
}
