//go:build flaky

package flaky

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/flakekit/flakekit/examples/kuberay-like/api/v1alpha1"
	"github.com/flakekit/flakekit/examples/kuberay-like/internal/fixture"
)

var _ = Describe("a cluster", func() {
	var cluster *v1alpha1.ComputeCluster
	workers := pods("sample", fixture.Group)
	waitUntilReady := func() {
		GinkgoHelper()
		Eventually(func() (bool, error) {
			err := getResourceFunc(cluster)()
			return meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.Ready), err
		}).Should(BeTrue())
	}

	BeforeEach(func() {
		cluster = fixture.Cluster(namespace)
		Expect(k8sClient.Create(ctx, cluster)).To(Succeed())
		startPods(cluster.Name)
		waitUntilReady()
	})

	It("has a head and its workers", func() {
		Expect(pods(cluster.Name, v1alpha1.HeadGroup)()).To(HaveLen(1))
		Expect(cluster.Status.ReadyWorkers).To(BeEquivalentTo(3))
	})

	It("replaces a lost worker, then scales down", func() {
		before, err := workers()
		Expect(err).NotTo(HaveOccurred())
		Expect(k8sClient.Delete(ctx, &before[0])).To(Succeed())
		Eventually(workers).Should(HaveLen(3))

		// The controller is about to report the worker that isn't ready.
		Eventually(getResourceFunc(cluster)).Should(Succeed())
		cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
		Expect(k8sClient.Update(ctx, cluster)).To(Succeed())
		Eventually(workers).Should(HaveLen(2))
	})

	It("deletes the worker that is named", func() {
		before, err := workers()
		Expect(err).NotTo(HaveOccurred())

		// The controller has nothing left to write, so this one can't lose.
		Eventually(getResourceFunc(cluster)).Should(Succeed())
		cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](2)
		cluster.Spec.WorkerGroups[0].WorkersToDelete = []string{before[0].Name}
		Expect(k8sClient.Update(ctx, cluster)).To(Succeed())
		Eventually(workers).Should(ConsistOf(HaveField("Name", before[1].Name), HaveField("Name", before[2].Name)))
	})

	It("stays between its minimum and maximum", func() {
		Eventually(getResourceFunc(cluster)).Should(Succeed())
		cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](9)
		Expect(k8sClient.Update(ctx, cluster)).To(Succeed())
		Eventually(workers).Should(HaveLen(4))

		// The Pods are there, and the status that counts them is on its way.
		Eventually(getResourceFunc(cluster)).Should(Succeed())
		cluster.Spec.WorkerGroups[0].Replicas = ptr.To[int32](0)
		Expect(k8sClient.Update(ctx, cluster)).To(Succeed())
		Eventually(workers).Should(HaveLen(1))
	})
})
