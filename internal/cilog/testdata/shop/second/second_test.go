package second

import (
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestShop(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Shop - all of it")
}

var _ = Describe("An order", func() {
	It("passes", func() {})

	When("it is paid [twice]", Label("slow", "money"), func() {
		It("ships", func() {
			By("waiting")
			fmt.Fprintln(GinkgoWriter, "a controller logs at /src/a.go:1")
			Eventually(func() string {
				return "Open"
			}, "10ms").Should(Equal("Shipped"))
		})
	})

	Context("with no stock", func() {
		BeforeEach(func() {
			Expect(0).To(Equal(1))
		})
		It("waits", func() {})
	})

	It("panics", func() {
		var items []int
		_ = items[1]
	})
})
