package result

import (
	"testing"

	"github.com/onsi/gomega"
)

func TestRareFailuresDoNotRoundAway(t *testing.T) {
	gomega.NewWithT(t).Expect([]string{Percent(1e-5), Percent(1 - 1e-4 + 1e-9), Percent(0.14)}).To(gomega.Equal([]string{"0.001%", "99.990%", "14.0%"}))
}
