variable "instance_type" {
  description = "For nodes and combiners. It must be a Nitro type, whose disks are NVMe."
  type        = string
  default     = "c6i.large"
}

variable "ami" {
  description = "A Debian 12 image for the package's architecture; by default Debian's newest for amd64."
  type        = string
  default     = null
}

variable "kms_key_id" {
  description = "The ARN of the key that encrypts the disks; by default the account's."
  type        = string
  default     = null
}
