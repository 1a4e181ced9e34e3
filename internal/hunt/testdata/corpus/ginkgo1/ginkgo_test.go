//go:build corpus

// This package gets copies of ../timing's operator_test.go and waits_test.go.
package timing

import (
	"testing"
	"time"

	"github.com/onsi/ginkgo"
)

func TestGinkgo(t *testing.T) { ginkgo.RunSpecs(t, "v1") }

var _ = ginkgo.Describe("a v1 spec", func() {
	soundWaits("v1-", func(name string, test func() error) {
		ginkgo.It("waits "+name, func() {
			if err := test(); err != nil {
				ginkgo.Fail(err.Error())
			}
		})
	})
	ginkgo.It("reads the cache too soon", func() {
		must(0, live.Create(ctx, secret("v1")))
		if time.Sleep(hope); !has(cached, secret("v1")) {
			ginkgo.Fail("not in the cache") // want: watch-lag [Secret] []; stale-read
		}
	})
})

var _ = ginkgo.Describe("a v1 fake", func() {
	var filled bool
	ginkgo.It("is empty", func() {
		if filled {
			ginkgo.Fail("it isn't") // cause: test-order test
		}
	})
	ginkgo.It("is filled", func() { filled = true }) // change: a v1 fake is empty
})
