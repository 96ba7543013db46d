# Three nodes in a region's three zones. No zone holds a key, but signing stops while one is lost.

provider "azurerm" {
  features {}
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

variable "enclave_package" {
  description = "With it, the nodes run in SGX enclaves."
  type        = object({ url = string, sha256 = string })
  default     = null
}

variable "sgx_packages" {
  type    = list(object({ url = string, sha256 = string }))
  default = []
}

module "nephele" {
  source = "../"

  location        = "westeurope"
  threshold       = 1
  nodes           = 3
  zones           = ["1", "2", "3"]
  backend         = var.enclave_package == null ? "plain" : "sgx"
  node_size       = var.enclave_package == null ? "Standard_D2s_v5" : "Standard_DC2s_v3"
  package         = var.package
  enclave_package = var.enclave_package
  sgx_packages    = var.sgx_packages
  ssh_public_key  = var.ssh_public_key
  client_cidrs    = ["10.74.0.0/16"]
  gateway_cidrs   = ["${var.my_address}/32"]
}

output "cluster" {
  value = module.nephele.cluster
}

output "gateway" {
  value = module.nephele.gateway
}
