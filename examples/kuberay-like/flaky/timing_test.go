//go:build flaky

package flaky

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
)

var _ = Describe("a new cluster", func() {
	var cluster *v1alpha1.ComputeCluster
	BeforeEach(func() { cluster = fixture.Cluster(namespace) })
	awaitPods := func() {
		GinkgoHelper()
		Eventually(pods(cluster.Name)).WithPolling(100 * time.Millisecond).Should(HaveLen(4))
	}

	It("ignores a status that its creator sets", func() {
		cluster.Status.DesiredWorkers = 9
		Expect(k8sClient.Create(ctx, cluster)).To(Succeed())

		// The controller needs a moment to write the real one.
		Expect(getResourceFunc(cluster)()).To(Succeed())
		Expect(cluster.Status.DesiredWorkers).To(BeZero())
	})

	It("counts the workers that it wants", func() {
		Expect(k8sClient.Create(ctx, cluster)).To(Succeed())
		awaitPods()

		// The status is written after the Pods, though nearly always before the next poll.
		Expect(getResourceFunc(cluster)()).To(Succeed())
		Expect(cluster.Status.DesiredWorkers).To(BeEquivalentTo(3))
	})

	It("labels its head", func() {
		Expect(k8sClient.Create(ctx, cluster)).To(Succeed())
		awaitPods()

		// The server has the Pods, but the manager's client reads a cache.
		var heads corev1.PodList
		Expect(cached.List(ctx, &heads, client.InNamespace(namespace), client.MatchingLabels{v1alpha1.GroupLabel: v1alpha1.HeadGroup})).To(Succeed())
		Expect(heads.Items).To(HaveLen(1))
	})
})
