package custom

import (
	"testing"

	"github.com/onsi/ginkgo"
)

func TestSilent(t *testing.T) { run(t) }

var _ = ginkgo.It("is counted without a console", func() { ginkgo.Fail("broken") })
