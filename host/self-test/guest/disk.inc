/* Drives a virtio disk through its legacy ports, one request at a time and with no interrupts. */

#define PCI_ADDRESS 0xcf8
#define PCI_DATA 0xcfc
#define PCI_COMMAND (0x80000004 + KP_TINY_DISK_SLOT * 0x800)
#define PCI_PORTS_AND_DMA 0x5
#define PCI_FIRST_BAR (0x80000010 + KP_TINY_DISK_SLOT * 0x800)

#define DISK_PORTS 0xc000
#define DISK_FEATURES (DISK_PORTS + 4)
#define DISK_CAN_FLUSH 0x200
#define DISK_QUEUE_PAGE (DISK_PORTS + 8)
#define DISK_NOTIFY (DISK_PORTS + 16)
#define DISK_STATUS (DISK_PORTS + 18)
#define DISK_HAS_DRIVER 0x3
#define DISK_IS_READY 0x7

#define REQUEST_READ 0
#define REQUEST_WRITE 1
#define REQUEST_FLUSH 4

/* Each kind of request has a fixed chain of descriptors, which begins at this one. */
#define READ_CHAIN 0
#define WRITE_CHAIN 2
#define FLUSH_CHAIN 4
#define STATUS_DESCRIPTOR 5

/* In both rings. */
#define RING_INDEX 2
#define RING_ENTRIES 4

function start_disk
        write_port PCI_ADDRESS, PCI_FIRST_BAR, %eax
        write_port PCI_DATA, DISK_PORTS, %eax
        write_port PCI_ADDRESS, PCI_COMMAND, %eax
        write_port PCI_DATA, PCI_PORTS_AND_DMA, %ax
        write_port DISK_STATUS, DISK_HAS_DRIVER, %al
        write_port DISK_FEATURES, DISK_CAN_FLUSH, %eax
        write_port DISK_QUEUE_PAGE, (GPA(descriptors)/PAGE_SIZE), %eax
        write_port DISK_STATUS, DISK_IS_READY, %al
        ret

/* Makes RDI requests with the chain in ESI, and answers how many failed. */
function use_disk
        xor %r8d, %r8d
1:      movzwl available_ring + RING_INDEX(%rip), %ecx
        mov %ecx, %eax
        and $(KP_TINY_QUEUE_SIZE - 1), %eax
        lea available_ring + RING_ENTRIES(%rip), %rdx
        mov %si, (%rdx, %rax, 2)
        inc %ecx
        mov %cx, available_ring + RING_INDEX(%rip)
        write_port DISK_NOTIFY, 0, %ax
2:      cmp used_ring + RING_INDEX(%rip), %cx
        jne 2b
        cmpb $0, request_status(%rip)
        je 3f
        inc %r8d
3:      dec %edi
        jnz 1b
        mov %r8, %rax
        ret
