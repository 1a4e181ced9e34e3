// Package woven walks maps in a chosen order. It is compiled into the suite.
package woven

import (
	"math/rand"
	"slices"
	"sync"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/points"
)

// Name is the fault's.
const Name = "map-order"

// Settings are those of one test.
type Settings struct {
	// The keys are sorted, shuffled if there is a Seed, and then perhaps Reversed.
	Seed     int64 `json:"seed,omitempty"`
	Reversed bool  `json:"reversed,omitempty"`
	// Only, if set, lists the walks that get that order. A library's walk goes by the user's line that has led to it.
	Only []probe.Spot `json:"only,omitempty"`
}

type walk struct{ test, at string }

type part struct {
	probe    *probe.Probe
	settings map[string]Settings
	told     sync.Map // by walk
}

// New returns the fault's part.
func New(p *probe.Probe) points.Part {
	own := &part{probe: p, settings: probe.SettingsByTest[Settings](p.Plan, Name)}
	if len(own.settings) == 0 {
		return points.Part{}
	}
	concerns := func(test string) bool {
		_, has := own.settings[test]
		return has
	}
	return points.Part{Concerns: concerns, Walk: own.walk}
}

func (p *part) walk(g *points.Passage) func([]int) {
	settings, spot := p.settings[g.Test], probe.Spot{At: g.At}
	if frames := g.Frames(); len(frames) > 0 {
		spot.At = frames[0].At
	}
	if settings.Only != nil && !slices.Contains(settings.Only, spot) {
		return nil
	}
	if _, told := p.told.LoadOrStore(walk{g.Test, spot.At}, true); !told {
		r := g.Record(probe.Acted, Name)
		r.Spot = &spot
		p.probe.Write(r)
	}
	return settings.rearrange
}

func (s Settings) rearrange(places []int) {
	if s.Seed != 0 {
		rand.New(rand.NewSource(s.Seed)).Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })
	}
	if s.Reversed {
		slices.Reverse(places)
	}
}
