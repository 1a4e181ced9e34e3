package faults

import (
	"io/fs"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults/fault"
)

func TestEachFaultSaysWhatItIs(t *testing.T) {
	g := NewWithT(t)
	for _, f := range All() {
		about := f.About()
		g.Expect(Chosen([]string{about.Name})).To(HaveLen(1), "%s is the name of one fault", about.Name)
		g.Expect([]string{about.Name, about.Does, about.Heading, about.With}).NotTo(ContainElement(""), about.Name)
		g.Expect(about.Letter).To(BeNumerically(">=", 'a'), about.Name)
		if about.Inside != nil {
			g.Expect(fs.Glob(about.Inside, "*/*.go")).NotTo(BeEmpty(), about.Name)
		}
		_, err := f.Replay(fault.Player{})
		g.Expect(err).To(MatchError(fault.ErrNoRecipe), "%s, with an empty recipe", about.Name)
	}
	g.Expect(Named("from a later release")).To(BeNil())
}
