# Four nodes in four zones: the cluster signs with any one zone lost.

provider "aws" {
  region = "us-west-2"
}

variable "package" {
  description = "The URL and SHA-256 of the package that `make deb` built."
  type        = object({ url = string, sha256 = string })
}

variable "ssh_public_key" {
  type = string
}

variable "my_address" {
  description = "Your public IPv4 address, from which the gateway takes SSH."
  type        = string
}

module "nephele" {
  source = "../"

  threshold      = 1
  nodes          = 4
  zones          = ["us-west-2a", "us-west-2b", "us-west-2c", "us-west-2d"]
  package        = var.package
  ssh_public_key = var.ssh_public_key
  client_cidrs   = ["10.74.0.0/16"]
  gateway_cidrs  = ["${var.my_address}/32"]
}

output "cluster" {
  value = module.nephele.cluster
}

output "gateway" {
  value = module.nephele.gateway
}
